/* What the tests of the driver's virtual memory have in common. */
#ifndef DOUBLE_TESTS_VIRTUAL_H
#define DOUBLE_TESTS_VIRTUAL_H

#include "checks.h"

#include <cuda.h>

#define DRIVER(name) ((__typeof__(&(name)))entry_point(#name))
#define DESCRIPTOR CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
#define FABRIC CU_MEM_HANDLE_TYPE_FABRIC

typedef CUmemGenericAllocationHandle handle_t;

void *entry_point(const char *name);
int attribute_of(CUdevice_attribute attribute, int device);
size_t granularity(void);
CUresult try_to_create(handle_t *handle, int device, size_t size, unsigned types);
handle_t create(int device, size_t size, unsigned types);
/* Maps the handle at new addresses, which that device may read and write. */
uint32_t *map(handle_t handle, int device, size_t size);
/* Turns the double's fabric on. Skips the test where fabric handles do not work. */
void need_fabric(void);

/* Runs each function in a new process. Its state points to a socket that leads to the other. */
void run_pair(void (*first)(void **), void (*second)(void **));
void send_handle(int socket, handle_t handle, CUmemAllocationHandleType type);
handle_t receive_handle(int socket, CUmemAllocationHandleType type);
/* Returns when both processes have called it. */
void meet_peer(int socket);

#endif
