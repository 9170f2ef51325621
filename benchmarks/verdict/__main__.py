"""python -m benchmarks.verdict [PATTERN ...]: the whole trial, or such parts as `development` and `mnist-*`."""

import sys
import time
from fnmatch import fnmatch

from benchmarks.verdict.cases import PARTS, cases
from benchmarks.verdict.scoring import score


def main(patterns):
    for part in PARTS:
        outcomes = []
        for case in cases(part):
            if not patterns or part in patterns or any(fnmatch(str(case), pattern) for pattern in patterns):
                start = time.process_time()
                outcomes.append(outcome := score(case))
                mark = "MISLEADING" if outcome.is_misleading else "right" if outcome.is_right else "WRONG"
                print(f"{case} {outcome.kind} {mark} ({time.process_time() - start:.1f} s): {outcome.text}", flush=True)
        for kind, meaning in (
            ("sound", "sound pairs have no suspect"),
            ("broken", "pairs that the tool itself broke have no suspect"),
            ("fault", "faults that reach an output are named within three layers"),
            ("harmless", "other faults are named"),
        ):
            chosen = [each for each in outcomes if each.kind == kind]
            print(f"{part}: {sum(each.is_right for each in chosen)} of {len(chosen)} {meaning}")
        print(f"{part}: {sum(each.is_misleading for each in outcomes)} changed results are called ok or mended")


if __name__ == "__main__":
    main(sys.argv[1:])
