/* Compares the kernels that KERNELS names, in a build for an emulator. */
#include "kernels/compare.h"

int main(void) {
    return count_differences(&KERNELS) != 0;
}
