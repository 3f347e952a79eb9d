#include "runtime/modules.h"

#include "machine/support.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <string.h>

static char directory[PATH_MAX];

/* At load time, since the double's path may be relative to a directory that the program leaves. */
__attribute__((constructor)) static void find_own_directory(void) {
    Dl_info self;
    if (!dladdr(directory, &self) || !realpath(self.dli_fname, directory))
        give_up("cannot find its own file");
    *strrchr(directory, '/') = '\0';
}

static const struct ptx_kernel *find_in(const char *path, const char *symbol) {
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!module) give_up(dlerror());
    return dlsym(module, symbol);
}

static const struct ptx_kernel *find_preferred(const char *symbol) {
    const char *name = getenv("CUDA_DOUBLE_KERNELS");
    if (!name || !*name) return NULL;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/planted/%s.kernels.so", directory, name);
    return find_in(strchr(name, '/') ? name : path, symbol);
}

const struct ptx_kernel *modules_find(const char *name) {
    char symbol[1024], pattern[PATH_MAX];
    snprintf(symbol, sizeof symbol, "ptx_kernel_%s", name);
    snprintf(pattern, sizeof pattern, "%s/*.kernels.so", directory);
    const struct ptx_kernel *kernel = find_preferred(symbol);
    glob_t found;
    if (!kernel && glob(pattern, 0, NULL, &found) == 0) {
        for (size_t i = 0; i < found.gl_pathc && !kernel; i++) kernel = find_in(found.gl_pathv[i], symbol);
        globfree(&found);
    }
    if (!kernel) complain("the kernel %s has no translation in %s", name, pattern);
    return kernel;
}
