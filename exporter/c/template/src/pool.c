/* A built-in thread pool. Leave this file out if the app has its own, or wants none. */
#include "kernels/team.h"

#include "../model.h"

static void run(void *team, void (*task)(void *job, int part), void *job, int parts) {
    if (borrow(team)) {
        run_together(team, task, job, parts);
        give_back(team);
    } else {
        for (int part = 0; part < parts; part++) task(job, part);
    }
}

model_threads model_pool_start(int count) {
    if (count > MODEL_MAX_THREADS) count = MODEL_MAX_THREADS;
    nb_team *team = count > 1 ? new_team(count) : NULL;
    return (model_threads){run, team, team ? count : 1};
}

void model_pool_stop(model_threads *pool) {
    free_team(pool->context);
    *pool = (model_threads){run, NULL, 1};
}
