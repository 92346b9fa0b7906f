// SPDX-License-Identifier: MIT
/*
 * The loader is silent when it ignores LD_PRELOAD, and a static program has no
 * loader at all. Unwarned, a user would measure glibc and take it for karena.
 */
#include "cli/program.h"

#include <err.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/util.h"
#include "cli/text.h"

#define DEFAULT_PATH "/bin:/usr/bin" /* execvp()'s */
#define SCRIPT_LINE_BYTES 256 /* the kernel reads no more of a #! line */
#define NATIVE_CLASS (sizeof(void *) == 8 ? ELFCLASS64 : ELFCLASS32)

static bool is_executable(const char *path)
{
	struct stat file;

	return !stat(path, &file) && S_ISREG(file.st_mode) && !access(path, X_OK);
}

static char *search_path(const char *name)
{
	const char *entry = getenv("PATH");

	if (strchr(name, '/'))
		return is_executable(name) ? format_text("%s", name) : NULL;
	for (entry = entry ? entry : DEFAULT_PATH;; entry++) {
		int length = (int)strcspn(entry, ":");
		char *path = format_text("%.*s%s%s", length, entry, length ? "/" : "", name);

		if (is_executable(path))
			return path;
		free(path);
		entry += length;
		if (!*entry)
			return NULL;
	}
}

/* Returns the interpreter of a script, or null for any other file. */
static char *read_interpreter(const char *path)
{
	char line[SCRIPT_LINE_BYTES] = "", *rest;
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	const char *word = NULL;

	if (fd < 0)
		return NULL;
	if (read(fd, line, sizeof(line) - 1) > 2 && !strncmp(line, "#!", 2))
		word = strtok_r(line + 2, " \t\n", &rest);
	close(fd);
	return word && is_executable(word) ? format_text("%s", word) : NULL;
}

static const char *privilege_obstacle(const char *path)
{
	struct stat file;

	if (stat(path, &file))
		return NULL;
	if (file.st_mode & S_ISUID && file.st_uid != getuid())
		return "is set-user-ID";
	if (file.st_mode & S_ISGID && file.st_gid != getgid())
		return "is set-group-ID";
	if (getuid() && getxattr(path, "security.capability", NULL, 0) > 0)
		return "has file capabilities";
	return NULL;
}

static const char *elf_obstacle(Elf *elf)
{
	GElf_Phdr segment;

	if (gelf_getclass(elf) != NATIVE_CLASS)
		return "is built for another word size";
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_INTERP)
			return NULL;
	return "is statically linked";
}

/* What a program shows of an allocator that a preloaded malloc does not replace. */
struct allocators {
	const char *bundled; /* one that it calls under other names */
	bool defines_malloc, has_karena;
};

static void check_symbol(struct allocators *found, const char *name, const GElf_Sym *symbol)
{
	static const char *const bundled[][2] = {
		{ "je_malloc", "jemalloc" }, { "_rjem_malloc", "jemalloc" },
		{ "mi_malloc", "mimalloc" }, { "mi_malloc_aligned", "mimalloc" },
		{ "tc_malloc", "tcmalloc" }, { "rpmalloc", "rpmalloc" },
	};

	if (!strcmp(name, "malloc") && symbol->st_shndx != SHN_UNDEF)
		found->defines_malloc = true;
	for (size_t i = 0; i < ARRAY_SIZE(bundled); i++)
		if (!strcmp(name, bundled[i][0]))
			found->bundled = bundled[i][1];
}

static void check_section(struct allocators *found, Elf *elf, Elf_Scn *section, size_t names_index)
{
	GElf_Shdr header;
	GElf_Sym symbol;
	const char *name = gelf_getshdr(section, &header) ?
				   elf_strptr(elf, names_index, header.sh_name) :
				   NULL;

	if (!name)
		return;
	found->has_karena |= !strcmp(name, ".note.karena");
	if (!strcmp(name, ".go.buildinfo"))
		found->bundled = "Go's heap";
	if (header.sh_type != SHT_DYNSYM && header.sh_type != SHT_SYMTAB)
		return;
	for (int i = 0; gelf_getsym(elf_getdata(section, NULL), i, &symbol); i++)
		if ((name = elf_strptr(elf, header.sh_link, symbol.st_name)))
			check_symbol(found, name, &symbol);
}

static struct allocators find_allocators(Elf *elf)
{
	struct allocators found = {};
	size_t names_index;

	if (!elf_getshdrstrndx(elf, &names_index))
		for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
			check_section(&found, elf, section, names_index);
	return found;
}

static void check_binary(const char *path)
{
	const char *reason = privilege_obstacle(path);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct allocators found = {};
	Elf *elf;

	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (elf_kind(elf) == ELF_K_ELF) {
		found = find_allocators(elf);
		reason = reason ? reason : elf_obstacle(elf);
	}
	elf_end(elf);
	if (fd >= 0)
		close(fd);
	if (found.has_karena && found.defines_malloc)
		return;
	if (reason)
		warnx("%s %s, so karena cannot be preloaded; it runs on its own malloc", path,
		      reason);
	else if (found.defines_malloc)
		warnx("%s defines its own malloc, which takes precedence over karena's", path);
	else if (found.bundled)
		warnx("%s uses %s, so karena serves only its calls to malloc", path, found.bundled);
}

void program_warn_if_unreachable(const char *name)
{
	char *path = search_path(name);
	char *interpreter = path ? read_interpreter(path) : NULL;
	const char *binary = interpreter ? interpreter : path;

	if (binary)
		check_binary(binary);
	free(interpreter);
	free(path);
}
