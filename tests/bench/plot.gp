# Plots the rounds in the local benchmark's table.
# Usage: gnuplot -c tests/bench/plot.gp docs/benchmarks.md >docs/rounds.svg
set terminal svg size 720,400 font "sans-serif,14" background "white"
set datafile separator "|"
set logscale xy
set xrange [0.8:640]
set xtics 1, 2
set format y "%g"
set grid
set key top left
set xlabel "Worker processes"
set ylabel "Microseconds for one round"

rounds = "< grep -E '^[|] round, [0-9]+ workers? [|]' " . ARG1
workers(cell) = real(word(cell, 2))
unit(name) = name eq "ns" ? 0.001 : name eq "ms" ? 1000 : 1
microseconds(cell) = real(word(cell, 1)) * unit(word(cell, 2))

array names[5] = ["convene", "Boost", "pthread", "System V", "Go, in one process"]
plot for [tool = 1:5] rounds using (workers(strcol(2))):(microseconds(strcol(tool + 2))) \
  with linespoints linewidth (tool == 1 ? 3 : 1.5) title names[tool]
