# Plots the barriers in the local benchmark's table, idle and busy side by side.
# Usage: gnuplot -c tests/benchmarks/plot.gp docs/benchmarks.md >docs/barrier.svg
set terminal svg size 900,400 font "sans-serif,14" background "white"
set logscale xy
set xrange [1.6:640]
set yrange [0.05:10000]
set xtics 2, 2
set format y "%g"
set grid
set xlabel "Member processes, on two cores"
set ylabel "Microseconds for one phase"

# Gives "MEMBERS TIME UNIT" for each row that has a time after `label`.
rows(suffix, label) = "< sed -nE 's/^[|] barrier, ([0-9]+) members" . suffix . " [|]" . label . \
  " ([0-9.]+) ([^ ,]+).*/\\1 \\2 \\3/p' " . ARG1
unit(name) = name eq "ns" ? 0.001 : name eq "ms" ? 1000 : 1

array names[3] = ["convene", "pthread", "Open MPI"]
array labels[3] = ["", ".*pthread", ".*Open MPI"]
array titles[2] = ["Idle", "Beside two busy loops"]
array suffixes[2] = ["", ", busy"]
set multiplot layout 1, 2
do for [panel = 1:2] {
  set title titles[panel]
  set key bottom right
  plot for [tool = 1:3] rows(suffixes[panel], labels[tool]) using 1:($2 * unit(strcol(3))) \
    with linespoints linewidth (tool == 1 ? 3 : 1.5) title names[tool]
}
unset multiplot
