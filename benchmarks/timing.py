"""Time contenders in turn, so that all of them meet the same machine."""

import statistics
import subprocess
import time

ROUNDS, SAMPLE_SECONDS = 5, 0.02


def settle():
    """Wait until the last contender's threads have stopped spinning, or they would take a core from the next."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.004)
        if time.process_time() - used < 0.0005:
            return


def sample(call, seconds):
    calls, count, start = 0, 1, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds or not calls:
        for _ in range(count):
            call()
        calls += count
        count = min(2 * count, 256)
    return elapsed / calls


def rounds_of(calls, rounds):
    """Return each contender's time for one call, in each round."""
    times = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            settle()
            if not times[name] or times[name][0] < 0.2:
                sample(call, SAMPLE_SECONDS / 4)
            times[name].append(sample(call, SAMPLE_SECONDS))
    return times


def race(calls, rounds=ROUNDS):
    """Return each contender's median time for one call."""
    return {name: statistics.median(each) for name, each in rounds_of(calls, rounds).items()}


def race_processes(commands, rounds=ROUNDS):
    def start(command):
        return lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    return race({name: start(command) for name, command in commands.items()}, rounds)


def spelled(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"
