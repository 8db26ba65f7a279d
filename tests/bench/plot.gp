# Plots the barriers in the local benchmark's table, idle and busy side by side.
# Usage: gnuplot -c tests/bench/plot.gp docs/benchmarks.md >docs/barrier.svg
set terminal svg size 900,400 font "sans-serif,14" background "white"
set datafile separator "|"
set logscale xy
set xrange [1.6:640]
set yrange [0.05:10000]
set xtics 2, 2
set format y "%g"
set grid
set xlabel "Member processes, on two cores"
set ylabel "Microseconds for one phase"

rows(suffix) = "< grep -E '^[|] barrier, [0-9]+ members" . suffix . " [|]' " . ARG1
members(cell) = real(word(cell, 2))
unit(name) = name eq "ns" ? 0.001 : name eq "ms" ? 1000 : 1
microseconds(cell) = words(cell) == 0 ? NaN : real(word(cell, 1)) * unit(word(cell, 2))

array names[3] = ["convene", "pthread", "Open MPI"]
array columns[3] = [3, 5, 6]
array titles[2] = ["Idle", "Beside two busy loops"]
array suffixes[2] = ["", ", busy"]
set multiplot layout 1, 2
do for [panel = 1:2] {
  set title titles[panel]
  set key bottom right
  plot for [tool = 1:3] rows(suffixes[panel]) using (members(strcol(2))):(microseconds(strcol(columns[tool]))) \
    with linespoints linewidth (tool == 1 ? 3 : 1.5) title names[tool]
}
unset multiplot
