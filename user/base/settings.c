// SPDX-License-Identifier: MIT
#include "base/settings.h"

static const struct {
	const char *key;
	const struct option_type *type;
	bool can_be_off; /* "0", "off" and "none" then mean 0 */
} known_settings[SETTING_COUNT] = {
	[SETTING_LIMIT] = { "limit", &size_type, true },
	[SETTING_SAMPLE] = { "sample", &interval_type, true },
	[SETTING_DELAY] = { "delay", &delay_type, false },
	[SETTING_CACHE] = { "cache", &size_type, false },
};

const char *setting_get_key(enum setting setting)
{
	return known_settings[setting].key;
}

static bool parse_value(enum setting setting, struct text text, u64 *value)
{
	static const struct word off_words[] = { { "0", 0 }, { "off", 0 }, { "none", 0 }, {} };
	u32 ms;

	if (known_settings[setting].can_be_off && parse_word(text, off_words, value))
		return true;
	if (setting != SETTING_DELAY)
		return known_settings[setting].type->parse(text, value);
	if (!delay_type.parse(text, &ms))
		return false;
	*value = ms;
	return true;
}

bool settings_parse(const char *text, struct settings *settings)
{
	*settings = (struct settings){};
	for (struct option_item item; parse_next_item(&text, &item);) {
		enum setting setting = 0;

		while (setting < SETTING_COUNT && !text_is(item.key, setting_get_key(setting)))
			setting++;
		if (setting == SETTING_COUNT ||
		    !parse_value(setting, item.value, &settings->values[setting])) {
			settings->invalid_item = item;
			settings->expected = setting < SETTING_COUNT ?
						     known_settings[setting].type->expected :
						     NULL;
			return false;
		}
		settings->is_set[setting] = true;
	}
	return true;
}
