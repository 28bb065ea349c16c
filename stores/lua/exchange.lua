-- Takes one process's report of the slots that it holds, and grants it more slots and rate tokens.
-- KEYS: a slots hash for each task type, then a rates hash for each channel, in the order of ARGV[2]
--   slots: a lease per process; `epoch`, set by a reset; `closed_until`, set when leases were lost
--   rates: the fields of RATE_FIELDS
-- ARGV: 1. a Request as JSON (see limits.py); 2. [task types, channel names] as JSON
-- Result: a Reply as JSON

-- Rates are kept by GCRA: a bucket is the time at which its next call is due. A call may come early by a
-- tolerance that grows with its level, so a higher level always gets to the next token first.
local TOLERANCE_S, LEVELS = 0.04, 3
local POLL = 0
-- While polls wait, commands leave them a share of the rate.
local COMMANDS_PER_POLL = 4
local COMMAND_SHARE = COMMANDS_PER_POLL / (COMMANDS_PER_POLL + 1)
-- Both are longer than a process leaves between exchanges.
local POLLS_WAIT_S, REPORTS_DUE_S = 1.5, 1.5
-- After a pause the rate is halved, and then doubles steadily until the slowdown ends.
local SLOWEST_PER_S, DOUBLING_S, SLOWDOWN_S = 2, 5, 90
local RATES_KEPT_S = 7200
local RATE_FIELDS = {
  'requests', 'commands', 'share', 'polls_wait_until', 'polls_owed', 'paused_until', 'slowed_to', 'recent',
  'recent_at',
}

local request = cjson.decode(ARGV[1])
local task_types, channel_names = unpack(cjson.decode(ARGV[2]))
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

local function open_slots(key, report)
  local slots = { key = key, lease = report.lease, epoch = report.epoch, others = {} }
  local fields, taken, found, closed_until = redis.call('HGETALL', key), 0, false, 0
  for i = 1, #fields, 2 do
    local name, value = fields[i], fields[i + 1]
    if name == 'epoch' then
      slots.epoch = value
    elseif name == 'closed_until' then
      closed_until = tonumber(value)
    elseif name == request.process then
      found = true
    else
      local lease = cjson.decode(value)
      if lease.ends > now then
        slots.others[name], taken = lease, taken + lease.held
      else
        redis.call('HDEL', key, name)
      end
    end
  end
  if slots.epoch ~= report.epoch then
    slots.lease.held = 0
  elseif report.leased and not found then
    -- Redis was emptied, so the count is too low until every process has reported again.
    closed_until = now + REPORTS_DUE_S
    redis.call('HSET', key, 'closed_until', closed_until)
  end
  slots.free = closed_until > now and 0 or math.max(0, report.limit - taken - slots.lease.held)
  return slots
end

local function save_slots(slots)
  if slots.lease.held > 0 or next(slots.lease.claims) then
    slots.lease.ends = now + request.lease_s
    redis.call('HSET', slots.key, request.process, cjson.encode(slots.lease))
  else
    redis.call('HDEL', slots.key, request.process)
  end
  return { epoch = slots.epoch, others = slots.others }
end

local function rate_in_force(channel, configured)
  local since = math.max(0, now - channel.paused_until)
  if since > SLOWDOWN_S then return configured end
  local slowed = channel.slowed_to * 2 ^ (since / DOUBLING_S)
  return configured > 0 and math.min(configured, slowed) or slowed
end

local function open_channel(key, report)
  local channel = { key = key, commands_per_s = report.commands_per_s }
  for i, value in ipairs(redis.call('HMGET', key, unpack(RATE_FIELDS))) do
    channel[RATE_FIELDS[i]] = tonumber(value) or 0
  end
  -- A count that fades in a second is the calls a second.
  channel.recent, channel.recent_at = channel.recent * math.exp(math.min(0, channel.recent_at - now)), now
  if report.pause_s > 0 then
    -- Calls that were refused together halve the rate once.
    if channel.paused_until <= now then channel.slowed_to = math.max(SLOWEST_PER_S, channel.recent / 2) end
    channel.paused_until = math.max(channel.paused_until, now + report.pause_s)
  end
  channel.rate = rate_in_force(channel, report.requests_per_s)
  return channel
end

local function save_channel(channel)
  local fields = {}
  for i, name in ipairs(RATE_FIELDS) do
    fields[2 * i - 1], fields[2 * i] = name, channel[name]
  end
  redis.call('HSET', channel.key, unpack(fields))
  redis.call('EXPIRE', channel.key, RATES_KEPT_S)
  return { requests_per_s = channel.rate, paused_s = math.max(0, channel.paused_until - now) }
end

-- The buckets that a call of this level draws on, each as its rate and its spare tokens.
local function buckets_of(channel, level)
  local buckets = {}
  if channel.rate > 0 then buckets.requests = { channel.rate, 0 } end
  if level ~= POLL then
    buckets.commands = { channel.commands_per_s, 0 }
    -- Without a spare token, commands would miss every second request and get only half.
    if channel.rate > 0 and channel.polls_wait_until > now then buckets.share = { channel.rate * COMMAND_SHARE, 1 } end
  end
  return buckets
end

-- Commands earn the waiting polls their share, up to what polls can take at once.
local function note_share(channel, level, taken)
  if channel.polls_wait_until <= now then
    channel.polls_owed = 0
  elseif level == POLL then
    channel.polls_owed = math.max(0, channel.polls_owed - taken)
  else
    channel.polls_owed = math.min(channel.polls_owed + taken / COMMANDS_PER_POLL, channel.rate * TOLERANCE_S + 1)
  end
end

-- Returns how many of the tokens it took, and if not all, the time to the next.
local function take_tokens(channel, level, wanted)
  if channel.paused_until > now then return 0, channel.paused_until - now end
  local buckets, tolerance, taken, wait = buckets_of(channel, level), TOLERANCE_S * (level + 1), wanted, 0
  for name, bucket in pairs(buckets) do
    local rate, spare = unpack(bucket)
    -- The upper bound forgets a wait that was worked out at a lower rate.
    channel[name] = math.min(math.max(channel[name], now), now + TOLERANCE_S * LEVELS + (spare + 1) / rate)
    taken = math.min(taken, math.max(0, math.floor((now + tolerance - channel[name]) * rate) + spare + 1))
  end
  for name, bucket in pairs(buckets) do
    local rate, spare = unpack(bucket)
    channel[name] = channel[name] + taken / rate
    wait = math.max(wait, channel[name] - spare / rate - tolerance - now)
  end
  channel.recent = channel.recent + taken
  note_share(channel, level, taken)
  if taken == wanted then return taken, 0 end
  if level == POLL then channel.polls_wait_until = now + POLLS_WAIT_S end
  return taken, wait
end

local all_slots, channels, grants = {}, {}, {}
for i, name in ipairs(task_types) do all_slots[name] = open_slots(KEYS[i], request.slots[name]) end
for i, name in ipairs(channel_names) do channels[name] = open_channel(KEYS[#task_types + i], request.channels[name]) end

local function grant(ask, calls)
  local slots, channel, wait = all_slots[ask.task_type], channels[ask.channel], 0
  if slots then calls = math.min(calls, slots.free) end
  if channel and calls > 0 then calls, wait = take_tokens(channel, ask.level, calls) end
  if slots then slots.free, slots.lease.held = slots.free - calls, slots.lease.held + calls end
  return calls, wait
end

-- What polls are owed goes first. Tokens do not pile up between slow exchanges, so commands would take them all.
local repaid = {}
for i, ask in ipairs(request.asks) do
  local channel = channels[ask.channel]
  local owed = ask.level == POLL and channel and math.floor(channel.polls_owed) or 0
  repaid[i] = grant(ask, math.min(ask.calls, owed))
end
for i, ask in ipairs(request.asks) do
  local calls, wait = grant(ask, ask.calls - repaid[i])
  grants[i] = cjson.encode({ calls = repaid[i] + calls, wait_s = wait })
end

for name, slots in pairs(all_slots) do all_slots[name] = save_slots(slots) end
for name, channel in pairs(channels) do channels[name] = save_channel(channel) end
-- cjson would write an empty list as an object.
return string.format(
  '{"now":%f,"slots":%s,"channels":%s,"grants":[%s]}',
  now, cjson.encode(all_slots), cjson.encode(channels), table.concat(grants, ',')
)
