--- Splits Lua source, which is known to compile, into tokens.

---@class skynet.reload.Token
---@field kind string "name", "literal", "eof", or the text of a keyword or symbol
---@field text string
---@field at integer
---@field line integer of its first byte

local KEYWORDS = {}
local WORDS = "and break do else elseif end for function goto if in local not or repeat return "
    .. "then until while"
for word in WORDS:gmatch "%S+" do
    KEYWORDS[word] = word
end
KEYWORDS["nil"], KEYWORDS["true"], KEYWORDS["false"] = "literal", "literal", "literal"

local PAIRS = {}
for symbol in (".. == ~= <= >= << >> // ::"):gmatch "%S+" do
    PAIRS[symbol] = true
end

--- These give the last byte of what starts at `at`.

local function long_bracket_end(text, at)
    local equals = text:match("^%[(=*)%[", at)
    return equals and select(2, text:find("]" .. equals .. "]", at, true))
end

local function quote_end(text, at)
    local stops = "[\\" .. text:sub(at, at) .. "]"
    local stop = text:find(stops, at + 1)
    while text:sub(stop, stop) == "\\" do
        stop = text:find(stops, stop + 2)
    end
    return stop
end

local function number_end(text, at)
    local exponent = text:find("^0[xX]", at) and "[pP]" or "[eE]"
    local _, last = text:find("^[%w.]+", at)
    if text:find("^" .. exponent .. "[+-]", last) then
        _, last = text:find("^[%w.]*", last + 2)
    end
    return last
end

---@return string? kind nil for a comment
---@return integer last
local function scan(text, at)
    local word = text:match("^[%a_][%w_]*", at)
    if word then
        return KEYWORDS[word] or "name", at + #word - 1
    elseif text:find("^%-%-", at) then
        return nil, long_bracket_end(text, at + 2) or select(2, text:find("^[^\r\n]*", at))
    end
    local last = text:find("^['\"]", at) and quote_end(text, at)
        or text:find("^%.?%d", at) and number_end(text, at)
        or long_bracket_end(text, at)
    if last then
        return "literal", last
    end
    local two = text:sub(at, at + 1)
    local symbol = text:match("^%.%.%.", at) or PAIRS[two] and two or two:sub(1, 1)
    return symbol, at + #symbol - 1
end

---@param text string with "\n" for every line's end
---@return skynet.reload.Token[]
return function(text)
    local tokens, line, line_end = {}, 1, text:find("\n", 1, true)
    local at = text:find "%S"
    while at do
        while line_end and line_end < at do
            line, line_end = line + 1, text:find("\n", line_end + 1, true)
        end
        local kind, last = scan(text, at)
        tokens[#tokens + 1] = kind
            and { kind = kind, text = text:sub(at, last), at = at, line = line }
        at = text:find("%S", last + 1)
    end
    tokens[#tokens + 1] = { kind = "eof", text = "", at = #text + 1, line = line }
    return tokens
end
