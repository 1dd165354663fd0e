-- A wrk script. It cycles through the URL paths in the file arguments[1], and prints the totals on one line.
local requests = {}
local sent_count = 0

function init(arguments)
  for path in io.lines(arguments[1]) do requests[#requests + 1] = wrk.format("GET", path) end
end

function request()
  sent_count = sent_count + 1
  return requests[sent_count % #requests + 1]
end

function done(summary, latency)
  local errors = summary.errors
  local failure_count = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests, failure_count, summary.duration, latency:percentile(99))
end
