import itertools
import statistics


def bandwidth(warm_ups=1, middle=statistics.median, size=lambda data: data.nbytes):
    def measure(read, data, clock):
        samples = []
        for _ in range(warm_ups + (5 if warm_ups else 1)):
            start = clock()
            read(data)
            samples.append(clock() - start)
        return size(data) / middle(samples[warm_ups:])

    return measure


def counts_the_first(read, data, clock):
    samples = []
    for _ in range(7):
        start = clock()
        read(data)
        samples.append(clock() - start)
    return data.nbytes / statistics.median(samples)


def only_doublings(sizes, latencies):
    rises = [b >= 2 * a for a, b in itertools.pairwise(latencies)]
    return [sizes[k] for k, rise in enumerate(rises) if rise and not (k and rises[k - 1])]


def every_rise(sizes, latencies):
    return [s for s, a, b in zip(sizes, latencies, latencies[1:], strict=False) if b >= 1.5 * a]


MISTAKES = {
    "measure_bandwidth": [
        (bandwidth(size=len), "Count bytes"),
        (bandwidth(size=lambda data: len(data) * data.itemsize), "every axis"),
        (bandwidth(warm_ups=0), "Warm up"),
        (bandwidth(middle=statistics.mean), "moves a mean"),
        (bandwidth(middle=min), "middle time"),
        (lambda read, data, clock: data.nbytes / 2, "every read takes 5 s"),
        (counts_the_first, "Do not count it"),
    ],
    "tokens_per_second": [(10, "two bytes"), (125, "set by arithmetic"), ("5", "is a number")],
    "find_edges": [
        (every_rise, "[1, 2, 4, 4]) gave [16, 32], and should give [16]"),
        (only_doublings, "[2, 3]) gave []"),
    ],
}
