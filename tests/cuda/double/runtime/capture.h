/* Graphs, and the rules that hold while a stream is captured into one. Everything here needs the lock. */
#ifndef DOUBLE_RUNTIME_CAPTURE_H
#define DOUBLE_RUNTIME_CAPTURE_H

#include "runtime/queue.h"

enum { NO_NODE = -1, MOST_LANES = 64 };

struct CUevent_st {
    int users, device;
    unsigned flags;
    struct task *task;
    unsigned long long capture_id; /* not 0 if it was last recorded in a capture, as `node` */
    int node;
};

/* A lane is what one stream gave to the capture, and runs in order. Lane 0 is where the capture began. */
struct node {
    struct work work;
    int lane, after;
    cudaEvent_t records, awaits; /* external events */
};

struct CUgraph_st {
    struct node *nodes;
    int node_count, lane_count, lane_devices[MOST_LANES], users;
    unsigned long long id;
    enum cudaStreamCaptureMode mode;
    pthread_t thread;
    bool invalidated;
};

/* Finds a stream that is to take work: fails if it would disturb a capture, or its own is invalid. */
cudaError_t capture_find_stream(cudaStream_t handle, cudaStream_t *stream);
/* Queues the work, or adds it to the stream's capture. */
void capture_or_push(cudaStream_t stream, const struct work *work);
int capture_add(cudaStream_t stream, struct node node);
/* Makes the stream wait for a captured event, and draws it into that capture. */
cudaError_t capture_join(cudaStream_t stream, cudaEvent_t event);
/* The capture in progress with that id, if any. */
cudaGraph_t capture_find(unsigned long long id);
/* Spoils the capture, if there is one, and returns the error. */
cudaError_t capture_invalidate(cudaGraph_t capture, cudaError_t error);
/* For calls that allocate or wait, which the capture modes may forbid. */
cudaError_t capture_check_unsafe_call(void);

void graph_drop(cudaGraph_t graph);
void event_drop(cudaEvent_t event);

#endif
