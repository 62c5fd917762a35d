topology: [ Switch, Ring ]
npus_count: [ 4, 2 ]
bandwidth: [ 100, 12.5 ]
latency: [ 500, 2000 ]
