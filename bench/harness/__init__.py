"""What every benchmark shares. A driver names its workloads and contenders, and fills its tables.

contenders   the ways to run a program, and other builds of Tenure
benchmark    the options, the shuffled rounds, the check of results and the file of samples
processes    fresh processes, one by one or in turns
worker       the measured process's side of that
kernel       memory and traffic, from /proc
series       a figure over the rounds: its median and its spread
tables       Markdown

A measured process imports only `worker` and `kernel`, so this file imports nothing.
"""
