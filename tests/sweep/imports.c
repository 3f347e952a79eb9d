#include "sweep/imports.h"

#include <dlfcn.h>
#include <err.h>
#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static uintptr_t dynamic_entry(const struct link_map *library, int tag) {
    const Elf64_Dyn *entry = library->l_ld;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) entry++;
    return entry->d_un.d_val;
}

static void overwrite(uintptr_t slot, any_function *function) {
    uintptr_t page = (uintptr_t)getpagesize();
    if (mprotect((void *)(slot / page * page), page, PROT_READ | PROT_WRITE) != 0)
        err(EXIT_FAILURE, "mprotect");
    *(any_function **)slot = function;
}

static void divert_table(const struct link_map *library, int table_tag, int size_tag,
                         any_function *(*substitute)(const char *name)) {
    const Elf64_Sym *symbols = (const Elf64_Sym *)dynamic_entry(library, DT_SYMTAB);
    const char *names = (const char *)dynamic_entry(library, DT_STRTAB);
    const Elf64_Rela *table = (const Elf64_Rela *)dynamic_entry(library, table_tag);
    for (size_t i = 0; i < dynamic_entry(library, size_tag) / sizeof *table; i++) {
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(table[i].r_info)];
        if (symbol->st_shndx != SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) continue;
        any_function *function = substitute(names + symbol->st_name);
        if (function) overwrite(library->l_addr + table[i].r_offset, function);
    }
}

void divert_imports(void *library, any_function *(*substitute)(const char *name)) {
    struct link_map *map = NULL;
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0) errx(EXIT_FAILURE, "%s", dlerror());
    divert_table(map, DT_JMPREL, DT_PLTRELSZ, substitute);
    divert_table(map, DT_RELA, DT_RELASZ, substitute); /* those whose address it takes */
}
