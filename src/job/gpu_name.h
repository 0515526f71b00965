/* The names that drivers give GPUs, in profiles and logs. */
#ifndef NV_JOB_GPU_NAME_H
#define NV_JOB_GPU_NAME_H

#include "job/catalog.h"

/* The preset that a name such as "NVIDIA A100-SXM4-40GB" stands for, or NULL. `name` may be NULL too. */
const char *nv_recognise_gpu(struct nv_arena *arena, const struct nv_catalog *catalog, const char *name);

#endif
