/* This process: its clock, its children, and what it must not leave behind when it is interrupted. */
#ifndef NV_BASE_PROCESS_H
#define NV_BASE_PROCESS_H

#include <signal.h>
#include <sys/types.h>

/* From an arbitrary start; it never goes back. */
double nv_wall_clock_s(void);

/* From now on Ctrl-C, SIGTERM and SIGHUP end the children and remove the drafts, and then end the process as
 * they would have; so does running out of memory. A closed pipe or a limit on file size fails the write
 * instead of ending the process. */
void nv_guard_process(void);

/* As fork, but the child ends with this process, and inherits neither drafts nor children. */
pid_t nv_fork(void);
/* Gives the status of waitpid. */
int nv_wait_for(pid_t child);

/* A file to remove on an interrupt. `path` is borrowed until it is forgotten. */
void nv_track_draft(const char *path);
void nv_forget_draft(const char *path);

/* An interrupt that comes between these two takes effect at the second. */
sigset_t nv_hold_interrupts(void);
void nv_release_interrupts(const sigset_t *held);

#endif
