// SPDX-License-Identifier: MIT
/* Each pass copies the name onto itself, and never writes more than it has read. */
#include "cli/report/short_name.h"

#include <ctype.h>
#include <string.h>

#include "base/util.h"

/* Including the brackets. A list that is no longer than this is kept. */
#define MAX_TEMPLATE_BYTES 16
#define MAX_PARAMETER_BYTES 48

#define OPERATOR "operator"

static bool has_prefix(const char *text, const char *prefix)
{
	return *text == *prefix && !strncmp(text, prefix, strlen(prefix));
}

static bool is_identifier_character(char character)
{
	return isalnum((u8)character) || character == '_';
}

/* Returns the length of the token at @text: brackets within a longer token are not delimiters. */
static size_t measure_token(const char *text)
{
	static const char *const operators[] = { "<=>", "<<=", ">>=", "<<", ">>", "<=",
						 ">=",	"->",  "()",  "<",  ">" };
	size_t bytes = 0;

	while (is_identifier_character(text[bytes]))
		bytes++;
	if (!bytes)
		return has_prefix(text, "->") ? strlen("->") : 1;
	if (bytes != strlen(OPERATOR) || !has_prefix(text, OPERATOR))
		return bytes;
	for (size_t i = 0; i < ARRAY_SIZE(operators); i++)
		if (has_prefix(text + bytes, operators[i]))
			return bytes + strlen(operators[i]);
	return bytes;
}

/* Returns the length of the list that opens at @text with '<' or '('; all of it if unclosed. */
static size_t measure_list(const char *text)
{
	size_t bytes = 0, angle_depth = 0, parenthesis_depth = 0;

	do {
		char character = text[bytes];

		if (character == '(')
			parenthesis_depth++;
		else if (parenthesis_depth) /* '<' and '>' can be comparisons here */
			parenthesis_depth -= character == ')';
		else if (character == '<')
			angle_depth++;
		else if (character == '>')
			angle_depth--;
		bytes += measure_token(text + bytes);
	} while (text[bytes] && (angle_depth || parenthesis_depth));
	return bytes;
}

struct rewriter {
	const char *input;
	char *output;
};

static void copy_input(struct rewriter *rewriter, size_t bytes)
{
	memmove(rewriter->output, rewriter->input, bytes);
	rewriter->output += bytes;
	rewriter->input += bytes;
}

static void replace_input(struct rewriter *rewriter, size_t bytes, const char *replacement)
{
	rewriter->output = mempcpy(rewriter->output, replacement, strlen(replacement));
	rewriter->input += bytes;
}

static void collapse_list(struct rewriter *rewriter, size_t max_bytes, const char *replacement)
{
	size_t bytes = measure_list(rewriter->input);

	if (bytes > max_bytes)
		replace_input(rewriter, bytes, replacement);
	else
		copy_input(rewriter, bytes);
}

static void abbreviate_standard_names(char *name)
{
	static const char *const abbreviations[][2] = {
		{ "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >",
		  "std::string" },
		{ "std::basic_string_view<char, std::char_traits<char> >", "std::string_view" },
		{ "std::__cxx11::", "std::" },
		{ "[abi:cxx11]", "" },
	};
	struct rewriter rewriter = { name, name };

	while (*rewriter.input) {
		size_t i = 0;

		while (i < ARRAY_SIZE(abbreviations) &&
		       !has_prefix(rewriter.input, abbreviations[i][0]))
			i++;
		if (i < ARRAY_SIZE(abbreviations))
			replace_input(&rewriter, strlen(abbreviations[i][0]), abbreviations[i][1]);
		else
			copy_input(&rewriter, 1);
	}
	*rewriter.output = '\0';
}

static void collapse_templates(char *name)
{
	struct rewriter rewriter = { name, name };

	/* Rust's "<Type as Trait>::f" and "m::<impl Trait for Type>::f" are paths, not arguments.
	 */
	copy_input(&rewriter, strspn(name, "<"));
	while (*rewriter.input)
		if (*rewriter.input == '<' && !has_prefix(rewriter.input, "<impl "))
			collapse_list(&rewriter, MAX_TEMPLATE_BYTES, "<...>");
		else
			copy_input(&rewriter, measure_token(rewriter.input));
	*rewriter.output = '\0';
}

static void collapse_parameters(char *name)
{
	struct rewriter rewriter = { name, name };

	while (*rewriter.input)
		if (*rewriter.input == '(')
			collapse_list(&rewriter, MAX_PARAMETER_BYTES, "(...)");
		else
			copy_input(&rewriter, measure_token(rewriter.input));
	*rewriter.output = '\0';
}

/* Only a function template has a return type in its name, which then contains "f<T>(". */
static void remove_return_type(char *name)
{
	const char *text = name, *start = name;
	bool is_operator = false; /* "operator new" has a space of its own */

	while (*text) {
		bool is_list = *text == '<' || *text == '(';
		size_t bytes = is_list ? measure_list(text) : measure_token(text);

		if (*text == '<' && text[bytes] == '(') {
			memmove(name, start, strlen(start) + 1);
			return;
		}
		is_operator |= has_prefix(text, OPERATOR) &&
			       !is_identifier_character(text[strlen(OPERATOR)]);
		/* A local entity of a const member is "f() const::{lambda()#1}". */
		if (*text == ' ' && !is_operator && !has_prefix(text, " const::"))
			start = text + 1;
		text += bytes;
	}
}

/* The compiler's specialized copies are one function to the programmer, and differ by build. */
static void remove_clone_suffix(char *name)
{
	static const char *const suffixes[] = { ".constprop.", ".isra.", ".part.", ".lto_priv.",
						".llvm." };
	char *suffix = strstr(name, " [clone ");

	if (suffix)
		*suffix = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		suffix = strstr(name, suffixes[i]);
		if (suffix && isdigit((u8)suffix[strlen(suffixes[i])]))
			*suffix = '\0';
	}
}

void shorten_name(char *name)
{
	remove_clone_suffix(name);
	abbreviate_standard_names(name);
	collapse_templates(name);
	collapse_parameters(name);
	remove_return_type(name);
}
