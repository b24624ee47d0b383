--- The functions and variables of a Lua file, each under a key that stays the same while the file
--- is edited: its name, after the key of the function that it is in. The text is known to compile.
local tokenize = require "skynet.operate.reload.tokens"

---@class skynet.reload.Variable
---@field key string
---@field family string its key, without the number that sets it apart from others of its name
---@field name string
---@field owner skynet.reload.Function? nil at the top of the file
---@field value skynet.reload.Value? what it is declared with
---@field is_const boolean?
---@field is_assigned boolean? after its declaration
---@field is_assigned_by_owner boolean? by code that a reload does not run
---@field owner_uses integer by that code, but for those that only store a function in it
---@field is_captured boolean?

--- What can be told of an expression without running it.
---@class skynet.reload.Value
---@field kind "constant"|"table"|"require"|"function"|"name"|nil
---@field text string? that gives the same value anywhere
---@field written string? its words, at the top of the file and when it holds no function
---@field func skynet.reload.Function?
---@field base skynet.reload.Variable? of a name such as `a.b.c`; nil for a global
---@field names (string|number)[]? the keys after the base
---@field label string? for a function or table that is stored there

---@class skynet.reload.Function
---@field key string
---@field family string its key, without the number that sets it apart from others of its name
---@field owner skynet.reload.Function?
---@field lines integer[] of `function`, of its parameters and of its end
---@field parameters integer
---@field body string from its parameters on
---@field uses table<string, skynet.reload.Variable> those from outside it, by name
---@field home skynet.reload.Value? the field or global that the top of the file stores it in

local function set_of(words)
    local set = {}
    for word in words:gmatch "%S+" do
        set[word] = true
    end
    return set
end

local UNARY = set_of "not - # ~"
local BINARY = set_of "+ - * / // % ^ .. == ~= < <= > >= and or & | ~ << >>"
local NIL = { kind = "constant", text = "nil", written = "nil" }
local BLOCK_ENDS = set_of "end else elseif until eof"

---@class skynet.reload.Parser
---@field text string
---@field tokens skynet.reload.Token[]
---@field at integer
---@field scope table<string, skynet.reload.Variable>
---@field func skynet.reload.Function?
---@field depth integer of blocks within the function
---@field functions skynet.reload.Function[]
---@field variables skynet.reload.Variable[]
---@field counts table<string, integer>
---@field actions table<string, integer>
local Parser = {}
Parser.__index = Parser

function Parser:peek(ahead)
    return self.tokens[self.at + (ahead or 0)].kind
end

function Parser:take()
    self.at = self.at + 1
    return self.tokens[self.at - 1]
end

function Parser:accept(kind)
    return self:peek() == kind and self:take()
end

--- The second of a name within a function is "name#2", and so on.
function Parser:key_for(name)
    local family = self.func and self.func.key .. "/" .. name or name
    self.counts[family] = (self.counts[family] or 0) + 1
    return self.counts[family] > 1 and family .. "#" .. self.counts[family] or family, family
end

function Parser:new_variable(name)
    local variable = { name = name, owner = self.func, owner_uses = 0 }
    variable.key, variable.family = self:key_for("local " .. name)
    self.variables[#self.variables + 1] = variable
    return variable
end

function Parser:declare(variable)
    self.scope[variable.name] = variable
    return variable
end

--- A global is a use of `_ENV`, and gives nil.
function Parser:use(name)
    local variable = self.scope[name] or self.scope._ENV
    local user = self.func
    variable.owner_uses = variable.owner_uses + (user == variable.owner and 1 or 0)
    while user and user ~= variable.owner do
        user.uses[variable.name], variable.is_captured, user = variable, true, user.owner
    end
    return self.scope[name]
end

--- Notes that `value` goes into a variable, or into a field that is reached through one.
---@param place skynet.reload.Value
---@param value skynet.reload.Value?
function Parser:store(place, value)
    local variable, is_defined = place.base, value and value.func and value.func.home ~= nil
    if not variable then
        return
    elseif #place.names > 0 then
        variable.owner_uses = variable.owner_uses - (is_defined and 1 or 0)
    elseif is_defined and variable.value == NIL and not variable.is_assigned then
        variable.value = value -- it was declared ahead
    else
        variable.is_assigned = true
        variable.is_assigned_by_owner = variable.is_assigned_by_owner or self.func == variable.owner
    end
end

function Parser:open_scope()
    local outer = self.scope
    self.scope, self.depth = setmetatable({}, { __index = outer }), self.depth + 1
    return setmetatable({}, {
        __close = function()
            self.scope, self.depth = outer, self.depth - 1
        end,
    })
end

---@param label string
---@param home skynet.reload.Value?
---@param keyword skynet.reload.Token
---@param is_method? boolean
---@return skynet.reload.Value
function Parser:function_body(label, home, keyword, is_method)
    local opening = self:take()
    local func =
        { owner = self.func, parameters = 0, uses = {}, home = self.depth == 0 and home or nil }
    func.key, func.family = self:key_for(label)
    self.functions[#self.functions + 1], self.func = func, func
    local _ <close> = self:open_scope()
    local start = is_method and (self:peek() == ")" and "(self" or "(self, ") or "("
    if is_method then
        self:declare(self:new_variable "self")
        func.parameters = 1
    end
    while not self:accept ")" do
        local is_rest = self:accept "..." -- which Lua 5.5 lets have a name
        local name = self:accept "name"
        if name then
            self:declare(self:new_variable(name.text))
            func.parameters = func.parameters + (is_rest and 0 or 1)
        end
        self:accept ","
    end
    self:statements()
    local closing = self:take()
    func.lines = { keyword.line, opening.line, closing.line }
    func.body, self.func = start .. self.text:sub(opening.at + 1, closing.at + 2), func.owner
    return { kind = "function", func = func }
end

---@param home skynet.reload.Value?
---@param name string|number|nil
---@return skynet.reload.Value?
local function field_of(home, name)
    if name and home and home.kind == "name" then
        local names = { table.unpack(home.names) }
        names[#names + 1] = name
        return { kind = "name", base = home.base, names = names }
    end
end

--- Reads on from a "[". Gives the key as it is written, and its value if it is a constant.
---@return string text
---@return string|number|nil key
function Parser:bracketed_key(label)
    local first = self.at
    local value = self:expression(label)
    local text = self:text_from(first, "")
    self:take()
    local source = value.kind == "constant" and value.text or "nil"
    local is_known, key = pcall(assert(load("return " .. source)))
    is_known = is_known and (type(key) == "string" or type(key) == "number")
    return "[" .. text .. "]", is_known and key or nil
end

--- Returns whether it holds nothing but constants and such tables.
function Parser:constructor(label, home)
    local is_inert = true
    while not self:accept "}" do
        local step, key = "[]", nil ---@type string, string|number|nil
        if self:peek() == "name" and self:peek(1) == "=" then
            key = self:take().text
            step = "." .. key
            self:take()
        elseif self:accept "[" then
            step, key = self:bracketed_key(label)
            is_inert = is_inert and key ~= nil
            self:take()
        end
        local kind = self:expression(label .. step, field_of(home, key)).kind
        is_inert = is_inert and (kind == "constant" or kind == "table")
        local _ = self:accept "," or self:accept ";"
    end
    return is_inert
end

--- A function among them is known by the callee, and by the first argument if that is a constant or
--- a name, as an event's is. A timer's delay does not count. Returns the first argument.
function Parser:arguments(callee)
    if not self:accept "(" then
        return self:operand(callee .. "()")
    end
    local first, start, tag = nil, self.at, ""
    while not self:accept ")" do
        local value = self:expression(("%s(%s)"):format(callee, tag))
        local tells_apart = value.kind == "constant" or value.kind == "name"
        if not first and tells_apart and not callee:find "timeout$" then
            tag = self:text_from(start, "")
        end
        first = first or value
        self:accept ","
    end
    return first
end

---@return skynet.reload.Value
function Parser:suffixed(label)
    local value, text, first = {}, "()", self.at
    if self:accept "(" then
        self:expression(label)
        self:take()
    else
        text = self:take().text
        local base = self:use(text)
        value = { kind = "name", base = base, names = { not base and text or nil } }
    end
    while true do
        local kind = self:peek()
        if self:accept "." or self:accept ":" then
            local name = self:take().text
            value, text = field_of(value, name) or {}, text .. "." .. name
        elseif self:accept "[" then
            local step, key = self:bracketed_key(label)
            value, text = field_of(value, key) or {}, text .. step
        elseif
            kind == "("
            or kind == "{"
            or kind == "literal" and self.tokens[self.at].text:find "^['\"[]"
        then
            local is_require = text == "require" and value.kind == "name" and not value.base
            local argument = self:arguments(text)
            is_require = is_require and argument and argument.kind == "constant"
            value, text = is_require and { kind = "require" } or {}, text .. "()"
        else
            value.label, value.text = text, value.kind == "require" and self:text_from(first) or nil
            return value
        end
    end
end

function Parser:text_from(first, separator)
    local words = {}
    for i = first, self.at - 1 do
        words[#words + 1] = self.tokens[i].text
    end
    return table.concat(words, separator or " ")
end

---@return skynet.reload.Value
function Parser:operand(label, home)
    local first = self.at
    if self:accept "literal" then
        return { kind = "constant", text = self.tokens[first].text }
    elseif self:accept "..." then
        return {}
    elseif self:accept "{" then
        return self:constructor(label, home) and { kind = "table", text = self:text_from(first) }
            or {}
    elseif self:accept "function" then
        return self:function_body(label, home, self.tokens[first])
    end
    return self:suffixed(label)
end

--- Arithmetic on constants is a constant. Its text has that of each named one in its place.
---@param label string for a function or table that it is
---@param home? skynet.reload.Value where it is stored
---@return skynet.reload.Value
function Parser:expression(label, home)
    local words, is_constant = {}, true
    local value
    repeat
        while UNARY[self:peek()] do
            words[#words + 1] = self:take().text
        end
        value = self:operand(label, home)
        local named = value.kind == "name"
            and #value.names == 0
            and value.base.is_const
            and value.base.value
        if named and named.kind == "constant" then
            value = { kind = "constant", text = "(" .. named.text .. ")" }
        end
        is_constant, words[#words + 1] = is_constant and value.kind == "constant", value.text or ""
        local operator = BINARY[self:peek()] and self:take()
        words[#words + 1] = operator and operator.text or nil
    until not operator
    return is_constant and { kind = "constant", text = table.concat(words, " ") }
        or #words == 1 and value
        or {}
end

---@param places skynet.reload.Value[] with the `label` of each
function Parser:values_for(places)
    local values = {}
    repeat
        local place, first, functions = places[#values + 1] or {}, self.at, #self.functions
        local value = self:expression(place.label or "value", place)
        if not self.func and #self.functions == functions then
            value.written = value.text or self:text_from(first)
        end
        values[#values + 1] = value
    until not self:accept ","
    return values
end

---@return string?
function Parser:attribute()
    if self:accept "<" then
        self.at = self.at + 2
        return self.tokens[self.at - 2].text
    end
end

function Parser:block()
    local _ <close> = self:open_scope()
    self:statements()
end

---@type table<string, fun(self: skynet.reload.Parser, keyword: skynet.reload.Token)>
local statement = {}

statement["local"] = function(self)
    local keyword = self:accept "function"
    if keyword then
        local variable = self:declare(self:new_variable(self:take().text))
        variable.value = self:function_body(variable.name, nil, keyword)
        return
    end
    local places, common = {}, self:attribute() -- Lua 5.5 takes one for all the names
    repeat
        local variable = self:new_variable(self:take().text)
        variable.is_const = (self:attribute() or common) == "const"
        places[#places + 1] = { kind = "name", base = variable, names = {}, label = variable.name }
    until not self:accept ","
    local values = self:accept "=" and self:values_for(places)
    for i, place in ipairs(places) do
        self:declare(place.base).value = (values or {})[i] or not values and NIL or nil
    end
end

statement["function"] = function(self, keyword)
    local label = self:take().text
    local base, is_method = self:use(label), false
    local home = { kind = "name", base = base, names = { not base and label or nil } }
    while self:peek() ~= "(" do
        is_method = self:take().kind == ":"
        local name = self:take().text
        home.names[#home.names + 1], label = name, label .. "." .. name
    end
    self:store(home, self:function_body(label, home, keyword, is_method))
end

statement["if"] = function(self)
    repeat
        self:expression "if"
        self:take()
        self:block()
    until not self:accept "elseif"
    if self:accept "else" then
        self:block()
    end
    self:take()
end

statement["do"] = function(self)
    self:block()
    self:take()
end

statement["while"] = function(self)
    self:expression "while"
end

statement["for"] = function(self)
    local variables = {}
    repeat
        variables[#variables + 1] = self:new_variable(self:take().text)
    until self:take().kind ~= ","
    self:values_for {}
    local _ <close> = self:open_scope()
    for _, variable in ipairs(variables) do
        self:declare(variable)
    end
    self:take()
    self:statements()
    self:take()
end

statement["repeat"] = function(self)
    local _ <close> = self:open_scope()
    self:statements()
    self:take()
    self:expression "until"
end

statement["return"] = function(self)
    if not BLOCK_ENDS[self:peek()] and self:peek() ~= ";" then
        self:values_for { { label = "return" } }
    end
end

statement["goto"] = Parser.take
statement["break"] = function() end
statement[";"] = statement["break"]

statement["::"] = function(self)
    self.at = self.at + 2
end

function Parser:call_or_assignment()
    local places = {}
    repeat
        places[#places + 1] = self:suffixed "()"
    until not self:accept ","
    if not self:accept "=" then
        return
    end
    local values = self:values_for(places)
    for i, place in ipairs(places) do
        self:store(place, values[i])
    end
end

function Parser:statements()
    while not BLOCK_ENDS[self:peek()] do
        local first, functions, read = self.at, #self.functions, statement[self:peek()]
        if read then
            read(self, self:take())
        else
            self:call_or_assignment()
        end
        local defines = #self.functions > functions or self.tokens[first].kind == "local"
        if self.depth == 0 and not defines then
            self.actions[self:text_from(first)] = self.tokens[first].line
        end
    end
end

---@class skynet.reload.Outline
---@field functions skynet.reload.Function[]
---@field variables skynet.reload.Variable[]
---@field counts table<string, integer> by family
---@field actions table<string, integer> the line of each statement at the top that defines nothing

---@param text string
---@return skynet.reload.Outline
return function(text)
    text = text:gsub("\r\n?", "\n")
    local globals = { key = "_ENV", family = "_ENV", name = "_ENV", owner_uses = 0 }
    local parser = setmetatable({
        text = text,
        tokens = tokenize(text),
        at = 1,
        depth = 0,
        scope = { _ENV = globals },
        functions = {},
        variables = { globals },
        counts = {},
        actions = {},
    }, Parser)
    parser:statements()
    return {
        functions = parser.functions,
        variables = parser.variables,
        counts = parser.counts,
        actions = parser.actions,
    }
end
