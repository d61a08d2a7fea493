staleAfter: 5m
deleteAfter: 1h
startupTaint: example.com/new
wakeScheduler: true
dryRun: false
logFormat: json
