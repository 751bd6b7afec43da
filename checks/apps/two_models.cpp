// One model feeds another. Prints the most threads that a step used, and then the results.
#include <algorithm>
#include <fstream>
#include <iostream>
#include <thread>
#include <vector>

#include "edges.h"
#include "scores.h"

static void on_threads(void *most, void (*task)(void *, int), void *job, int parts) {
    std::vector<std::thread> threads;
    for (int part = 0; part < parts; part++) threads.emplace_back(task, job, part);
    for (std::thread &thread : threads) thread.join();
    *static_cast<int *>(most) = std::max(*static_cast<int *>(most), parts);
}

int main(int, char **argv) {
    std::vector<char> first(EDGES_PACKED_BYTES), second(SCORES_PACKED_BYTES);
    std::vector<char> arena(std::max(EDGES_ARENA_BYTES, SCORES_ARENA_BYTES));
    std::vector<edges_input_0_type> x(EDGES_INPUT_0_SIZE);
    std::vector<float> between(EDGES_OUTPUT_0_SIZE), y(SCORES_OUTPUT_0_SIZE);
    std::ifstream(argv[1], std::ios::binary).read(reinterpret_cast<char *>(x.data()), 4 * x.size());

    int most = 0;
    edges_threads threads = {on_threads, &most, 3};
    const void *inputs[] = {x.data(), between.data()};
    void *outputs[] = {between.data(), y.data()};
    if (edges_init(first.data(), scores_weights, SCORES_WEIGHTS_BYTES, nullptr) != EDGES_OTHER_WEIGHTS ||
        edges_init(first.data(), edges_weights, EDGES_WEIGHTS_BYTES, &threads) ||
        scores_init(second.data(), scores_weights, SCORES_WEIGHTS_BYTES, nullptr) ||
        edges_run(first.data(), arena.data(), inputs, outputs, &threads) ||
        scores_run(second.data(), arena.data(), inputs + 1, outputs + 1, nullptr))
        return 1;

    std::cout << most;
    for (float score : y) std::cout << ' ' << score;
}
