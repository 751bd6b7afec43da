"""A LeNet training step at batch 64: netbrew ÷ the real Caffe2, one thread, in turns."""

from statistics import median

from benchmarks.workers import Worker

ROUNDS, STEPS_A_ROUND = 40, 3  # short turns, so that both meet the same load on the machine


def main() -> None:
    ours, theirs = (Worker("training_worker.py", real=real) for real in (False, True))
    losses = [ours.first, theirs.first]
    if abs(losses[0] - losses[1]) > 1e-3:
        raise SystemExit(f"the two do not train alike: their losses are {losses}")
    for _ in range(ROUNDS):
        for worker in (ours, theirs):
            worker.times.append(worker.ask(f"{STEPS_A_ROUND}\n"))
    for worker in (ours, theirs):
        worker.finish()
    mine, real = median(ours.times), median(theirs.times)
    print("| training step | ms | Caffe2's ms | time ÷ |\n|---|--:|--:|--:|")
    print(f"| LeNet, batch 64 | {mine * 1e3:.3g} | {real * 1e3:.3g} | {mine / real:.2f} |")


if __name__ == "__main__":
    main()
