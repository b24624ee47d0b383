--- The checks of `skynet.test`. A failure is sent to the runner before it is raised, so no `pcall`
--- and no other service can hide it.
local skynet = require "skynet"
local process = require "skynet.toolkit.process"
local system = require "skynet.toolkit.system"

---@class skynet.test.Checks
local checks = {}

local PATIENCE_SECONDS = 20
local LONGEST_POLL_CS = 5
local SHOWN_BYTES, SHOWN_ITEMS, SHOWN_DEPTH = 300, 16, 3

local function show(value, depth)
    if type(value) == "string" then
        local text = ("%q"):format(value:sub(1, SHOWN_BYTES)):gsub("\\\n", "\\n")
        return #value > SHOWN_BYTES and ("%s... (%d bytes)"):format(text, #value) or text
    elseif type(value) ~= "table" or depth == SHOWN_DEPTH then
        return tostring(value)
    end
    local items = {}
    for key, item in pairs(value) do
        if #items == SHOWN_ITEMS then
            items[#items + 1] = "..."
            break
        end
        local label = key == #items + 1 and "" or tostring(key) .. " = "
        items[#items + 1] = label .. show(item, (depth or 0) + 1)
    end
    return "{" .. table.concat(items, ", ") .. "}"
end

--- The path to the first difference and the two values there, or nothing.
local function difference(actual, expected, seen)
    if type(actual) ~= "table" or type(expected) ~= "table" then
        local both_nan = actual ~= actual and expected ~= expected
        if both_nan or actual == expected and (type(actual) ~= "number"
                or math.type(actual) == math.type(expected)) then
            return
        end
        return "", actual, expected
    end
    seen[actual] = seen[actual] or {}
    if seen[actual][expected] then
        return
    end
    seen[actual][expected] = true
    for _, side in ipairs { expected, actual } do
        for key in pairs(side) do
            local path, got, wanted = difference(actual[key], expected[key], seen)
            if path then
                return ("[%s]%s"):format(show(key), path), got, wanted
            end
        end
    end
end

--- The calls that led here, innermost first, without the harness's own.
local function places()
    local lines = {}
    for level = 3, 20 do
        local frame = debug.getinfo(level, "Sl")
        if frame and frame.currentline > 0 and not frame.source:find "skynet/test"
            and not frame.source:find "skynet/toolkit/" and not frame.source:find "test/agent" then
            lines[#lines + 1] = ("%s:%d"):format(frame.source:sub(2), frame.currentline)
        end
    end
    return lines
end

--- Fails the case.
---@param reason string
function checks.fail(reason)
    local lines = places()
    lines[1] = (lines[1] and lines[1] .. ": " or "") .. tostring(reason)
    local text = table.concat(lines, "\n  from ")
    process.note_parent("failed", text)
    error(text, 0)
end

--- Ends the case as skipped.
---@param reason string
function checks.skip(reason)
    process.note_parent("skipped", reason)
    error("skipped: " .. reason, 0)
end

---@generic T
---@param value? T
---@param what? any
---@return T value
function checks.ok(value, what)
    if not value then
        checks.fail(what and "not true: " .. tostring(what) or "got " .. tostring(value))
    end
    return value
end

--- Deep equality, in which an integer never equals a float.
---@param actual any
---@param expected any
---@param what? any
function checks.eq(actual, expected, what)
    local path, got, wanted = difference(actual, expected, {})
    if path then
        checks.fail(("%sexpected %s, got %s%s"):format(
            what and tostring(what) .. ": " or "", show(wanted), show(got),
            path == "" and "" or (" at %s of %s"):format(path, show(actual))))
    end
end

local function show_text(text)
    return type(text) == "string" and "\n" .. text:sub(-20 * SHOWN_BYTES) or " " .. show(text)
end

---@param text string?
---@param pattern string
---@return string ... the captures
function checks.match(text, pattern)
    if type(text) ~= "string" or not text:find(pattern) then
        checks.fail(("no match for %s in:%s"):format(show(pattern), show_text(text)))
    end
    return tostring(text):match(pattern)
end

---@param text string?
---@param part string
function checks.contains(text, part)
    if type(text) ~= "string" or not text:find(part, 1, true) then
        checks.fail(("no %s in:%s"):format(show(part), show_text(text)))
    end
end

--- Checks that `f(...)` raises, and returns the error. The pattern may be left out.
---@async
---@param pattern string
---@param ... any `f` and its arguments
---@return any error
---@overload fun(f: function, ...): any
function checks.raises(pattern, ...)
    if type(pattern) == "function" then
        return checks.raises("", pattern, ...)
    elseif type(pattern) ~= "string" or type((...)) ~= "function" then
        checks.fail("raises needs a function, but got " .. show((...)))
    end
    local ok, result = pcall(...)
    if ok then
        checks.fail("expected an error, got " .. show(result))
    end
    checks.match(tostring(result), pattern)
    return result
end

--- Polls until `f()` gives a true value without raising, and returns all that it gave.
---@async
---@param f function
---@param what? string
---@param seconds? number real ones; 20 by default
---@return any ...
function checks.eventually(f, what, seconds)
    local deadline = system.clock() + (seconds or PATIENCE_SECONDS)
    for attempt = 1, math.maxinteger do
        local late = system.clock() > deadline
        local results = table.pack(pcall(f))
        if results[1] and results[2] then
            return table.unpack(results, 2, results.n)
        elseif late then
            checks.fail(("never true: %s%s"):format(what or "the condition",
                results[1] and "" or "; it last raised: " .. tostring(results[2])))
        end
        skynet.sleep(math.min(1 + attempt // 20, LONGEST_POLL_CS))
    end
end

return checks
