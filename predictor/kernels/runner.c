/* Runs a plan on a team of threads, for Python. Exported models do without this file. */
#include "team.h"

#include "machine.h"

/* A run returns to Python this often, so that Ctrl-C is heard. */
static const double SLICE_SECONDS = 0.05;

nb_team *nb_team_new(idx threads) { return new_team((int)threads); }

void nb_team_free(nb_team *team) { free_team(team); }

typedef struct {
    nb_team *team, *borrowed;
    double start, last;
    double *seconds;
} run;

typedef struct {
    nb_kernel *kernel;
    nb_call call;
} step;

static void run_part(void *argument, int part) {
    const step *s = argument;
    nb_call call = s->call;
    call.part = part;
    s->kernel(&call);
}

static int dispatch(void *context, idx invocation, nb_kernel *kernel, nb_call *call) {
    run *r = context;
    if (call->parts > 1 && !r->borrowed && r->team && borrow(r->team)) r->borrowed = r->team;
    if (call->parts > 1 && r->borrowed) {
        run_together(r->borrowed, run_part, &(step){kernel, *call}, (int)call->parts);
    } else {
        call->parts = 1;
        kernel(call);
    }
    double time = seconds_now();
    if (r->seconds) r->seconds[2 * invocation] += time - r->last, r->seconds[2 * invocation + 1]++;
    r->last = time;
    return time - r->start > SLICE_SECONDS;
}

/* `team` may be NULL. So may `seconds`, which accumulates each invocation's time and run count. */
int nb_run(nb_machine *machine, nb_team *team, double *seconds) {
    run r = {.team = team, .start = seconds_now(), .seconds = seconds};
    r.last = r.start;
    int status = nb_execute(machine, dispatch, &r);
    if (r.borrowed) give_back(r.borrowed);
    return status;
}
