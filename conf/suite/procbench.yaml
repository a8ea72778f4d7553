# ProcBench's grid: 23 tasks, with 10 items at every length from 2 to 25 steps. 5,520 items.
factory: procbench
tasks: []  # names such as sort, split1 or move_cyclic; empty means all
steps: [2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25]  # up to 200
samples: 10  # per task and length
seed: 434
path: null  # a folder of the authors' taskNN.parquet files, in place of our generators
