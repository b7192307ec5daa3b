-- Post each line of a file, which is in hex, in turn. Print the totals as a JSON list.
local bodies, requests, sent, marker, first = {}, {}, 0, "", 0

function init(args)
  marker, first = args[2], tonumber(args[3])
  for line in io.lines(args[1]) do
    bodies[#bodies + 1] = line:gsub("..", function(it) return string.char(tonumber(it, 16)) end)
    requests[#bodies] = wrk.format("POST", nil, nil, bodies[#bodies])
  end
end

function request()
  sent = sent + 1
  local turn = sent % #bodies + 1
  if marker == "" then return requests[turn] end
  local fresh = string.format("%0" .. #marker .. "x", first + sent)
  return wrk.format("POST", nil, nil, (bodies[turn]:gsub(marker, fresh)))
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(string.format("[%d, %f, %d, %f, %f]", summary.requests, summary.duration / 1e6, failed,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
