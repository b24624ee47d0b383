-- Edit this while the example runs: the office publishes it to every node.
return {
    tea = 30,
    coffee = 40,
    cake = 60,
}
