"""CleanVision, with only the checks that an audit also makes: with_cleanvision.py FOLDER PROCESSES"""

import sys

from cleanvision import Imagelab

if __name__ == "__main__":
    checks = {name: {} for name in ("exact_duplicates", "near_duplicates", "low_information")}
    Imagelab(data_path=sys.argv[1]).find_issues(checks, n_jobs=int(sys.argv[2]), verbose=False)
