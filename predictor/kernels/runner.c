/* Runs a plan on a team of threads, for Python. Exported models do without this file. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "machine.h"

/* A worker that has had nothing to do for this long sleeps. Waking takes about as long. */
static const double PATIENCE_SECONDS = 200e-6;
/* A run returns to Python this often, so that Ctrl-C is heard. */
static const double SLICE_SECONDS = 0.05;

typedef struct {
    _Atomic pid_t user; /* the process in which a run has the team; never a fork's parent */
    pid_t home;         /* the process in which the workers live */
    idx wanted, started;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    atomic_int sleepers, stopping;

    /* The step in hand. A thread reads these only once it has claimed a part. */
    nb_kernel *kernel;
    nb_call call;
    _Atomic idx unclaimed, unfinished;

    pthread_t workers[];
} nb_team;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* One turn of a busy wait. Now and then it gives way, in case the awaited thread has no core. */
static void relax(unsigned turn) {
    if (turn % 256 == 255) sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Parts go to whoever comes first, so a worker that is slow to wake holds nobody up. */
static void run_parts(nb_team *team) {
    for (idx left; (left = team->unclaimed) > 0;) {
        if (!atomic_compare_exchange_weak(&team->unclaimed, &left, left - 1)) continue;
        nb_call call = team->call;
        call.part = call.parts - left;
        team->kernel(&call);
        team->unfinished--;
    }
}

static int is_needed(nb_team *team) { return team->unclaimed > 0 || team->stopping; }

static void await_work(nb_team *team) {
    double deadline = now() + PATIENCE_SECONDS;
    for (unsigned turn = 0; !is_needed(team); turn++) {
        relax(turn);
        if (turn % 64 || now() < deadline) continue;
        pthread_mutex_lock(&team->lock);
        team->sleepers++;
        if (!is_needed(team)) pthread_cond_wait(&team->wake, &team->lock);
        team->sleepers--;
        pthread_mutex_unlock(&team->lock);
        return;
    }
}

static void *work(void *argument) {
    nb_team *team = argument;
    while (!team->stopping) {
        run_parts(team);
        await_work(team);
    }
    return NULL;
}

static void wake_workers(nb_team *team) {
    pthread_mutex_lock(&team->lock);
    pthread_cond_broadcast(&team->wake);
    pthread_mutex_unlock(&team->lock);
}

/* On first use in a process. Threads do not survive a fork, and its locks may be held for ever. */
static void start_workers(nb_team *team) {
    team->home = getpid();
    team->started = 0;
    team->sleepers = 0;
    team->unclaimed = 0;
    pthread_mutex_init(&team->lock, NULL);
    pthread_cond_init(&team->wake, NULL);

    sigset_t all, before; /* workers inherit this mask, so signals go to Python's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (team->started < team->wanted &&
           pthread_create(&team->workers[team->started], NULL, work, team) == 0)
        team->started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* Whether this run gets the team. One that does not runs on its caller's thread alone. */
static int borrow(nb_team *team) {
    pid_t self = getpid();
    if (atomic_exchange(&team->user, self) == self) return 0;
    if (team->home != self) start_workers(team);
    return 1;
}

static void run_together(nb_team *team, nb_kernel *kernel, const nb_call *call) {
    team->kernel = kernel;
    team->call = *call;
    team->unfinished = call->parts;
    team->unclaimed = call->parts - 1;
    if (team->sleepers) wake_workers(team);
    kernel(call);
    team->unfinished--;
    run_parts(team);
    for (unsigned turn = 0; team->unfinished; turn++) relax(turn);
}

nb_team *nb_team_new(idx threads) {
    nb_team *team = calloc(1, sizeof(nb_team) + threads * sizeof(pthread_t));
    if (team) team->wanted = threads - 1;
    return team;
}

void nb_team_free(nb_team *team) {
    if (team && team->home == getpid()) {
        team->stopping = 1;
        wake_workers(team);
        for (idx i = 0; i < team->started; i++) pthread_join(team->workers[i], NULL);
        pthread_cond_destroy(&team->wake);
        pthread_mutex_destroy(&team->lock);
    }
    free(team);
}

typedef struct {
    nb_team *team, *borrowed;
    double start, last;
    double *seconds;
} run;

static int dispatch(void *context, idx invocation, nb_kernel *kernel, nb_call *call) {
    run *r = context;
    if (call->parts > 1 && !r->borrowed && r->team && borrow(r->team)) r->borrowed = r->team;
    if (call->parts > 1 && r->borrowed) {
        run_together(r->borrowed, kernel, call);
    } else {
        call->parts = 1;
        kernel(call);
    }
    double time = now();
    if (r->seconds) r->seconds[2 * invocation] += time - r->last, r->seconds[2 * invocation + 1]++;
    r->last = time;
    return time - r->start > SLICE_SECONDS;
}

/* `team` may be NULL. So may `seconds`, which gains each invocation's time, and a count of them. */
int nb_run(nb_machine *machine, nb_team *team, double *seconds) {
    run r = {.team = team, .start = now(), .seconds = seconds};
    r.last = r.start;
    int status = nb_execute(machine, dispatch, &r);
    if (r.borrowed) r.borrowed->user = 0;
    return status;
}
