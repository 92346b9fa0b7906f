// SPDX-License-Identifier: MIT
/* Where the library is, and how the dynamic loader is told. */
#include "cli/library.h"

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/text.h"

#define LIBRARY "libkarena.so"

/* Unlike /proc/self/exe, this works where /proc is not mounted. */
static char *own_path(void)
{
	const char *started_as = (const char *)getauxval(AT_EXECFN);
	char *path = realpath(started_as, NULL);

	if (!path)
		err(EXIT_FAILURE, "%s", started_as);
	return path;
}

char *library_find(void)
{
	char *self = own_path();
	char *path = format_text("%s/" LIBRARY, dirname(self));

	free(self);
	if (!access(path, R_OK))
		return path;
	if (access(KARENA_INSTALLED_LIBRARY, R_OK))
		errx(EXIT_FAILURE, "cannot find %s or %s", path, KARENA_INSTALLED_LIBRARY);
	free(path);
	return format_text("%s", KARENA_INSTALLED_LIBRARY);
}

/* The loader splits LD_PRELOAD at spaces and colons, expands $LIB, and has no quoting. */
static bool loader_accepts(const char *path)
{
	return path[0] == '/' && !strpbrk(path, " :$");
}

/* Whoever can write here chooses the code that programs run, so only the user may. */
static char *make_link_directory(void)
{
	const char *runtime = getenv("XDG_RUNTIME_DIR");
	bool usable = runtime && loader_accepts(runtime) && !access(runtime, W_OK);
	char *path = format_text("%s/karena-%u", usable ? runtime : "/tmp", geteuid());
	struct stat file;

	if ((mkdir(path, 0755) && errno != EEXIST) || lstat(path, &file))
		err(EXIT_FAILURE, "cannot make %s", path);
	if (!S_ISDIR(file.st_mode) || file.st_uid != geteuid() ||
	    file.st_mode & (S_IWGRP | S_IWOTH))
		errx(EXIT_FAILURE, "%s is not a directory that only you can write", path);
	return path;
}

/* FNV-1a */
static uint64_t hash_text(const char *text)
{
	uint64_t hash = 0xcbf29ce484222325;

	for (; *text; text++)
		hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
	return hash;
}

/* The link is named after its target and stays, as the program's descendants need it too. */
static char *make_link(const char *library)
{
	char *directory = make_link_directory();
	char *link = format_text("%s/%016" PRIx64 "-" LIBRARY, directory, hash_text(library));

	if (symlink(library, link) && errno != EEXIST)
		err(EXIT_FAILURE, "cannot make %s", link);
	free(directory);
	return link;
}

/* Sets a variable to two lists joined, either of which may be null or empty. */
static void set_joined(const char *variable, const char *first, char separator, const char *second)
{
	char *value;

	if (first && *first && second && *second)
		value = format_text("%s%c%s", first, separator, second);
	else
		value = format_text("%s%s", first ? first : "", second ? second : "");
	if (setenv(variable, value, 1))
		err(EXIT_FAILURE, "cannot set %s", variable);
	free(value);
}

void library_preload(void)
{
	char *library = library_find();
	char *link = loader_accepts(library) ? NULL : make_link(library);

	set_joined("LD_PRELOAD", link ? link : library, ':', getenv("LD_PRELOAD"));
	free(link);
	free(library);
}

void library_add_option(const char *option)
{
	set_joined(OPTIONS_VARIABLE, getenv(OPTIONS_VARIABLE), ',', option);
}

static void put_escaped(FILE *option, const char *text)
{
	for (; *text; text++)
		if ((unsigned char)*text <= ' ' || *text == ',' || *text == '\\')
			fprintf(option, "\\%03o", *text);
		else
			fputc(*text, option);
}

/* To learn only at exit that the file cannot be written would waste the run. */
void check_writable(const char *path)
{
	char *copy = format_text("%s", path);
	struct stat file;
	bool exists = !stat(path, &file);

	if (!*path || (exists && S_ISDIR(file.st_mode)))
		errx(EXIT_FAILURE, "'%s' is not the name of a file", path);
	if ((!exists && errno != ENOENT) || access(exists ? path : dirname(copy), W_OK))
		err(EXIT_FAILURE, "cannot write %s", path);
	free(copy);
}

void library_add_input_path(const char *key, const char *path)
{
	char *directory = path[0] == '/' ? NULL : getcwd(NULL, 0), *text;
	size_t length;
	FILE *option = open_memstream(&text, &length);

	if (!option || (path[0] != '/' && !directory))
		err(EXIT_FAILURE, "%s", path);
	fprintf(option, "%s=", key);
	put_escaped(option, directory ? directory : "");
	put_escaped(option, directory ? "/" : "");
	put_escaped(option, path);
	fclose(option);
	library_add_option(text);
	free(text);
	free(directory);
}

void library_add_path(const char *key, const char *path)
{
	char *first_pid = format_text("first_pid=%d", getpid());

	check_writable(path);
	library_add_option(first_pid);
	library_add_input_path(key, path);
	free(first_pid);
}
