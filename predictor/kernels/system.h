/* Threads and a clock, from Windows or from POSIX. Include this before any other header. */
#ifndef NB_SYSTEM_H
#define NB_SYSTEM_H

/* Kernels need 128 KB, which is all that musl gives a thread by default. */
enum { STACK_BYTES = 1 << 20 };

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#define NOMINMAX
#include <windows.h>

typedef HANDLE thread;
typedef DWORD thread_result;
#define THREAD_CALL WINAPI

/* A lock, and a condition to wait for under it. */
typedef struct {
    SRWLOCK lock;
    CONDITION_VARIABLE condition;
} monitor;

static inline int start_thread(thread *t, LPTHREAD_START_ROUTINE work, void *argument) {
    *t = CreateThread(NULL, STACK_BYTES, work, argument, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return *t != NULL;
}

static inline void join_thread(thread t) { WaitForSingleObject(t, INFINITE), CloseHandle(t); }
static inline void give_way(void) { SwitchToThread(); }
static inline long this_process(void) { return (long)GetCurrentProcessId(); }

static inline void open_monitor(monitor *m) { *m = (monitor){SRWLOCK_INIT, CONDITION_VARIABLE_INIT}; }
static inline void close_monitor(monitor *m) { (void)m; }
static inline void enter(monitor *m) { AcquireSRWLockExclusive(&m->lock); }
static inline void leave(monitor *m) { ReleaseSRWLockExclusive(&m->lock); }
static inline void notify_all(monitor *m) { WakeAllConditionVariable(&m->condition); }

static inline void await_notice(monitor *m) {
    SleepConditionVariableSRW(&m->condition, &m->lock, INFINITE, 0);
}

static inline double seconds_now(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (double)ticks.QuadPart / (double)rate.QuadPart;
}

#else
#ifndef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L
#endif
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

typedef pthread_t thread;
typedef void *thread_result;
#define THREAD_CALL

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t condition;
} monitor;

/* It blocks all signals, so that they go to the program's own threads. */
static inline int start_thread(thread *t, void *(*work)(void *), void *argument) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes)) return 0;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(t, &attributes, work, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return !error;
}

static inline void join_thread(thread t) { pthread_join(t, NULL); }
static inline void give_way(void) { sched_yield(); }
static inline long this_process(void) { return getpid(); }

static inline void open_monitor(monitor *m) {
    pthread_mutex_init(&m->lock, NULL);
    pthread_cond_init(&m->condition, NULL);
}

static inline void close_monitor(monitor *m) {
    pthread_cond_destroy(&m->condition);
    pthread_mutex_destroy(&m->lock);
}

static inline void enter(monitor *m) { pthread_mutex_lock(&m->lock); }
static inline void leave(monitor *m) { pthread_mutex_unlock(&m->lock); }
static inline void notify_all(monitor *m) { pthread_cond_broadcast(&m->condition); }
static inline void await_notice(monitor *m) { pthread_cond_wait(&m->condition, &m->lock); }

static inline double seconds_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}
#endif

#endif
