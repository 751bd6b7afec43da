/* A team of threads that share the parts of a step: the native back end's, and an export's pool. */
#ifndef NB_TEAM_H
#define NB_TEAM_H

#include "system.h"

#include <stdatomic.h>
#include <stdlib.h>

/* A worker that has had nothing to do for this long sleeps. Waking takes about as long. */
static const double PATIENCE_SECONDS = 200e-6;

typedef struct {
    atomic_long user; /* the process whose run holds the team; a forked child ignores it */
    long home;        /* the process in which the workers live */
    int wanted, started;
    monitor idle;
    atomic_int sleepers, stopping;

    /* The current step. A thread reads these only once it has claimed a part. */
    void (*task)(void *job, int part);
    void *job;
    int parts;
    atomic_int unclaimed, unfinished;

    thread workers[];
} nb_team;

/* One iteration of a busy wait. It yields now and then, in case the awaited thread has no core. */
static void relax(unsigned turn) {
    if (turn % 256 == 255) give_way();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Parts go to whoever comes first, so a worker that is slow to wake holds nobody up. */
static void run_parts(nb_team *team) {
    for (int left; (left = team->unclaimed) > 0;) {
        if (!atomic_compare_exchange_weak(&team->unclaimed, &left, left - 1)) continue;
        team->task(team->job, team->parts - left);
        team->unfinished--;
    }
}

static int is_needed(nb_team *team) { return team->unclaimed > 0 || team->stopping; }

static void await_work(nb_team *team) {
    double deadline = seconds_now() + PATIENCE_SECONDS;
    for (unsigned turn = 0; !is_needed(team); turn++) {
        relax(turn);
        if (turn % 64 || seconds_now() < deadline) continue;
        enter(&team->idle);
        team->sleepers++;
        if (!is_needed(team)) await_notice(&team->idle);
        team->sleepers--;
        leave(&team->idle);
        return;
    }
}

static thread_result THREAD_CALL work(void *argument) {
    nb_team *team = argument;
    while (!team->stopping) {
        run_parts(team);
        await_work(team);
    }
    return 0;
}

static void wake_workers(nb_team *team) {
    enter(&team->idle);
    notify_all(&team->idle);
    leave(&team->idle);
}

/* Runs on first use in each process: a fork loses the threads, and may leave their locks held. */
static void start_workers(nb_team *team) {
    team->home = this_process();
    team->started = 0;
    team->sleepers = 0;
    team->unclaimed = 0;
    open_monitor(&team->idle);
    while (team->started < team->wanted && start_thread(team->workers + team->started, work, team))
        team->started++;
}

/* Tries to take the team. A caller that fails runs on its own thread alone. */
static int borrow(nb_team *team) {
    const long self = this_process();
    if (atomic_exchange(&team->user, self) == self) return 0;
    if (team->home != self) start_workers(team);
    return 1;
}

static void give_back(nb_team *team) { team->user = 0; }

static void run_together(nb_team *team, void (*task)(void *, int), void *job, int parts) {
    team->task = task, team->job = job, team->parts = parts;
    team->unfinished = parts;
    team->unclaimed = parts - 1;
    if (team->sleepers) wake_workers(team);
    task(job, 0);
    team->unfinished--;
    run_parts(team);
    for (unsigned turn = 0; team->unfinished; turn++) relax(turn);
}

/* `threads` counts the caller's. */
static nb_team *new_team(int threads) {
    nb_team *team = calloc(1, sizeof(nb_team) + (size_t)threads * sizeof(thread));
    if (team) team->wanted = threads - 1;
    return team;
}

static void free_team(nb_team *team) {
    if (team && team->home == this_process()) {
        team->stopping = 1;
        wake_workers(team);
        for (int i = 0; i < team->started; i++) join_thread(team->workers[i]);
        close_monitor(&team->idle);
    }
    free(team);
}

#endif
