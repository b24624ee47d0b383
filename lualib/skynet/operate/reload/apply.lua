--- Carries out a plan in this service. Each closure of the file gets a successor that shares its
--- variables, and every reference to it is changed. All is prepared before anything is changed.
local core = require "skynet.operate.core"

--- The registry holds what outlasts a reload, since this module is dropped after each step.
local MAKERS, LEFT_BEHIND = "skyharbor.reload.makers", "skyharbor.reload.left_behind"
local registry = debug.getregistry()
registry[LEFT_BEHIND] = registry[LEFT_BEHIND] or setmetatable({}, { __mode = "k" })

--- Closures that a reload has left behind, whose lines are no longer those of the known version.
---@type table<function, true>
local left_behind = registry[LEFT_BEHIND]

--- A variable, as one of the closures that have it.
---@class skynet.reload.Cell
---@field [1] function
---@field [2] integer
---@field is_one_of_many boolean?

---@class skynet.reload.Job
---@field plan skynet.reload.Plan
---@field closures table<function, skynet.reload.Old|false>
---@field counts table<string, integer> closures by key
---@field references any[][] holder, how, key and closure
---@field cells table<string, skynet.reload.Cell>
---@field holders table<string, table>
---@field successors table<function, function>
---@field requires string[] that have to be loaded first
---@field built table<string, true> by key
---@field running table<function, true>
---@field additions any[][] table, key and function
---@field constants any[][] closure, upvalue and value, which is at first its text
local Job = {}
Job.__index = Job

---@param f function
---@return table<string, integer>
local function upvalues_of(f)
    local indexes = {}
    for index = 1, debug.getinfo(f, "u").nups do
        indexes[debug.getupvalue(f, index)] = index
    end
    return indexes
end

---@param value any
---@return skynet.reload.Cell
local function new_cell(value)
    return {
        function()
            return value
        end,
        1,
    }
end

---@param text string
---@return any
local function evaluate(text)
    return assert(load("return " .. text, "=reload", "t", { require = require }))()
end

--- The function of the old version that `f` is a closure of.
---@param f function
---@return skynet.reload.Old|false
function Job:identify(f)
    local info, found = debug.getinfo(f, "Su"), false ---@type any, any
    if left_behind[f] then
        return false
    end
    for _, old in ipairs(self.plan.old[info.lastlinedefined] or {}) do
        local fits = old.parameters == info.nparams
            and (old.lines[1] == info.linedefined or old.lines[2] == info.linedefined)
        for name in pairs(fits and upvalues_of(f) or {}) do
            fits = fits and old.uses[name] ~= nil
        end
        if fits and found then
            error(
                ("%s:%d: two functions on this line cannot be told apart"):format(
                    self.plan.path,
                    info.linedefined
                ),
                0
            )
        end
        found = fits and old or found
    end
    return found
end

---@param f function
---@param old skynet.reload.Old
function Job:note_variables(f, old)
    self.counts[old.key] = (self.counts[old.key] or 0) + 1
    for name, index in pairs(upvalues_of(f)) do
        local cell, constant = self.cells[old.uses[name]], self.plan.constants[old.uses[name]]
        -- For each closure, since a file that has run twice has two of each variable.
        self.constants[#self.constants + 1] = constant and { f, index, constant }
        if not cell then
            self.cells[old.uses[name]] = { f, index }
        elseif debug.upvalueid(cell[1], cell[2]) ~= debug.upvalueid(f, index) then
            cell.is_one_of_many = true
        end
    end
end

function Job:find_closures()
    local found = core.find_closures(_G, package.loaded, registry[MAKERS], "@" .. self.plan.path)
    for at = 1, #found, 4 do
        local key, how, holder, value = table.unpack(found, at, at + 3)
        if self.closures[value] == nil then
            self.closures[value] = self:identify(value)
            if self.closures[value] then
                self:note_variables(value, self.closures[value] --[[@as skynet.reload.Old]])
            end
        end
        local old = self.closures[value]
        if old and how == "frame" then
            self.running[value] = true
        elseif old then
            table.insert(self.references, { holder, how, key, value })
            -- A module's table is seldom an upvalue, and is known by the functions in it.
            if old.holder and how == "field" and key == old.field then
                self.holders[old.holder] = self.holders[old.holder] or holder
            end
        end
    end
end

--- The variable with this key, for a closure that did not have it.
---@param key string
---@param user string the key of that closure's function
---@return skynet.reload.Cell
function Job:cell_for(key, user)
    local cell, recipe = self.cells[key], self.plan.recipes[key]
    local is_ambiguous = self.plan.locals_of_calls[key] and (self.counts[user] or 0) > 1
        or cell and cell.is_one_of_many
    if is_ambiguous or not (cell or recipe or self.holders[key] or key == "_ENV") then
        local why = is_ambiguous and "there is more than one, and nothing tells which it should get"
            or "no running function holds it, and it is not a constant, a plain table, a function "
                .. "or a require that is complete where it is declared"
        error(
            ("%s needs the variable '%s', but %s"):format(user, key:match "([%w_]+)#?%d*$", why),
            0
        )
    elseif cell then
        return cell
    end
    cell = new_cell(key == "_ENV" and _G or self.holders[key])
    self.cells[key] = cell
    if recipe and recipe.requires and not package.loaded[recipe.text:match "[\"'](.-)[\"']"] then
        table.insert(self.requires, recipe.text)
    elseif recipe then
        debug.setupvalue(
            cell[1],
            1,
            recipe.func and self:build(recipe.func) or recipe.text and evaluate(recipe.text)
        )
    end
    return cell
end

--- The services of a pool share the compiled code, through a table that the state keeps until its
--- next reload.
---@param key string
---@return function
function Job:instantiate(key)
    local new = self.plan.new[key]
    if (registry[MAKERS] or {}).id ~= self.plan.id then
        registry[MAKERS] = { id = self.plan.id }
    end
    local makers = registry[MAKERS]
    makers[new.chunk] = makers[new.chunk]
        or assert(load(self.plan.chunks[new.chunk], "@" .. self.plan.path, "t", nil))()
    return makers[new.chunk][new.place]()
end

---@param key string
---@param predecessor? function
---@return function
function Job:build(key, predecessor)
    local new = self.plan.new[key]
    self.built[key] = true
    local f, inherited = self:instantiate(key), predecessor and upvalues_of(predecessor) or {}
    for name, index in pairs(upvalues_of(f)) do
        local variable = new.uses[name]
        local is_inherited = inherited[name] and self.closures[predecessor].uses[name] == variable
        -- A constant that Lua could not fold has its value from its declaration in the chunk.
        if is_inherited or select(2, debug.getupvalue(f, index)) == nil then
            local cell = is_inherited and { predecessor, inherited[name] }
                or self:cell_for(variable, key)
            debug.upvaluejoin(f, index, cell[1], cell[2])
        end
    end
    return f
end

--- The table that a new function goes in.
---@return table
function Job:home_of(addition)
    local cell = self:cell_for(addition.base or "_ENV", addition.func)
    local home = select(2, debug.getupvalue(cell[1], cell[2]))
    for i = 1, #addition.names - 1 do
        home = type(home) == "table" and home[addition.names[i]] or nil
    end
    return type(home) == "table" and home
        or error(("there is no table to put the new function %s in"):format(addition.func), 0)
end

---@param plan skynet.reload.Plan
---@return skynet.reload.Job
local function prepare(plan)
    local job = setmetatable({
        plan = plan,
        closures = {},
        counts = {},
        references = {},
        cells = {},
        holders = {},
        successors = {},
        requires = {},
        built = {},
        running = {},
        additions = {},
        constants = {},
    }, Job)
    job:find_closures()
    for f, old in pairs(job.closures) do
        local new = old and plan.new[old.key]
        if old and new and new.is_changed then
            job.successors[f] = job:build(old.key, f)
        end
    end
    for i, addition in ipairs(plan.additions) do
        job.additions[i] =
            { job:home_of(addition), addition.names[#addition.names], job:build(addition.func) }
    end
    local values = {}
    for _, constant in ipairs(job.constants) do
        local text = constant[3]
        values[text] = values[text] or { evaluate(text) }
        constant[3] = values[text][1]
    end
    return job
end

---@type table<string, fun(holder: any, key: any, f: function)>
local replace = {
    field = rawset,
    upvalue = debug.setupvalue,
    uservalue = function(holder, index, f)
        debug.setuservalue(holder, f, index)
    end,
    ["local"] = function(thread, place, f)
        debug.setlocal(thread, place >> 32, place & 0xffffffff, f)
    end,
}

function Job:commit()
    for _, reference in ipairs(self.references) do
        local holder, how, key, f = table.unpack(reference, 1, 4)
        if self.successors[f] and how ~= "key" then
            replace[how](holder, key, self.successors[f])
        end
    end
    for _, reference in ipairs(self.references) do
        local holder, how, f = table.unpack(reference)
        if how == "key" and self.successors[f] then
            rawset(holder, self.successors[f], rawget(holder, f))
            rawset(holder, f, nil)
        end
    end
    for _, addition in ipairs(self.additions) do
        rawset(table.unpack(addition))
    end
    for _, constant in ipairs(self.constants) do
        debug.setupvalue(table.unpack(constant, 1, 3))
    end
    for f, old in pairs(self.closures) do
        local new = old and self.plan.new[old.key]
        left_behind[f] = old and (not new or new.is_changed) or left_behind[f]
    end
end

--- What stays as it was, in words.
---@return string[]
function Job:notes()
    local notes = {}
    for f, old in pairs(self.closures) do
        local new = old and self.plan.new[old.key]
        if old and not new then
            notes[#notes + 1] = old.key .. " has no counterpart in the new file, and stays"
        elseif old and new and new.is_changed and self.running[f] then
            notes[#notes + 1] = ("a call of %s is under way, and finishes in the old code"):format(
                old.key
            )
        end
    end
    for _, key in ipairs(self.plan.newcomers) do
        if not self.built[key] then
            notes[#notes + 1] = key .. " is new and is left out: only the top level would use it"
        end
    end
    return notes
end

---@async
---@param plan skynet.reload.Plan
---@param step "try"|"prepare"|"commit"
---@param version integer? of the new code, for "commit"
---@return string[] notes
local function apply(plan, step, version)
    local job = prepare(plan)
    if step ~= "try" and job.requires[1] then
        for _, text in ipairs(job.requires) do
            evaluate(text)
        end
        -- Other messages may have been handled meanwhile.
        job = prepare(plan)
    end
    if step == "commit" then
        job:commit()
        core.adopt_code(plan.path, version --[[@as integer]])
    end
    return job:notes()
end

---@async
---@return string[]|{ refusal: string } notes
return function(...)
    -- There may be a million instances, and none should keep these.
    package.loaded["skynet.operate.reload.apply"], package.loaded["skynet.operate.core"] = nil, nil
    local ok, result = pcall(apply, ...)
    return ok and result or { refusal = tostring(result) }
end
