--- Run Lua tests, each case in a node of its own.
---
--- Usage: skyharbor test [OPTION...] [PATH...] [key=value...]
---
--- A PATH is a file, or a folder to search for *_test.lua. The default is tests.
---   -c, --from CONFIG   Take search paths and the program's own keys from its config.
---   -f, --filter TEXT   Only cases whose "file: name" contains the text.
---   -j, --jobs N        Cases at a time. The default is twice the number of CPUs.
---   --timeout SECONDS   For each case that sets none. The default is 60.
---   --repeat N          Run each case N times.
---   --config LUA        Config text for every node, as is SKYHARBOR_TEST_CONFIG.
---   -v, --verbose       Name each case. Twice: show its output too.
---   --list              Name the cases and run none.
---   --keep              Keep the folders of failed cases.
local arguments = require "skynet.toolkit.arguments"
local Event = require "skynet.toolkit.event"
local extra_config = require "skynet.test.extra"
local files = require "skynet.toolkit.files"
local process = require "skynet.toolkit.process"
local setup = require "skynet.test.setup"
local system = require "skynet.toolkit.system"
local Trial = require "skynet.test.trial"

local KINDS = {
    filter = "text", jobs = "count", timeout = "seconds", ["repeat"] = "count", config = "text",
    from = "text", verbose = "flag", list = "flag", keep = "flag", settings = true,
}
local LETTERS = { c = "from", f = "filter", j = "jobs", v = "verbose" }
local DEFAULT_TIMEOUT = 60
local SHOWN_OUTPUT_BYTES = 12000

local options, base_plan
local tally = { passed = 0, failed = 0, skipped = 0 }
local running = {}
local interrupted_by

local function find_tests(folder, found)
    for _, name in ipairs(system.list(folder)) do
        local path = folder:gsub("/*$", "/", 1) .. name
        if system.kind(path) == "folder" and not name:find "^%." then
            find_tests(path, found)
        elseif name:find "_test%.lua$" then
            found[#found + 1] = path
        end
    end
end

local function test_files()
    local found = {}
    for _, path in ipairs(#options > 0 and options or { "tests" }) do
        local kind = system.kind(path) or arguments.refuse("there is no file or folder %s", path)
        if kind == "folder" then
            find_tests(path, found)
        else
            found[#found + 1] = path
        end
    end
    return found
end

---@async
local function in_parallel(items, f)
    ---@async
    Event.each(items, options.jobs or (2 * system.cpus), function(item)
        if not interrupted_by then
            f(item)
        end
    end)
end

local function indented(text)
    return "    " .. text:gsub("\n$", ""):gsub("\n", "\n    ") .. "\n"
end

local function report(title, trial)
    local verbosity, failed = options.verbose or 0, trial.verdict == "failed"
    tally[trial.verdict] = tally[trial.verdict] + 1
    if failed then
        io.write(("FAIL %s (%.2f s)\n"):format(title, trial.seconds), indented(trial.reason))
    elseif trial.verdict == "skipped" then
        io.write(("skip %s: %s\n"):format(title, trial.reason))
    elseif verbosity > 0 then
        io.write(("ok   %s (%.2f s)\n"):format(title, trial.seconds))
    end
    for _, output in ipairs((failed or verbosity > 1) and trial:outputs() or {}) do
        local cut = verbosity < 2 and #output.text > SHOWN_OUTPUT_BYTES
        io.write(("  output of %s%s:\n"):format(output.label, cut and ", its end" or ""),
            indented(cut and output.text:sub(-SHOWN_OUTPUT_BYTES) or output.text))
    end
    if failed and options.keep then
        io.write("  kept in ", trial.folder, "\n")
    end
    io.flush()
end

--- Runs one case of a file, or lists them all.
---@async
local function try(path, case)
    local trial = Trial.start(setup.merge(base_plan, { file = system.absolute(path), case = case }))
    running[trial] = true
    trial:finish()
    running[trial] = nil
    if case or trial.verdict ~= "passed" then
        report(case and ("%s: %s"):format(path, case.name) or path, trial)
    end
    if not (options.keep and trial.verdict == "failed") then
        system.remove_tree(trial.folder)
    end
    return trial.cases
end

---@async
local function chosen_cases(paths)
    local declared, chosen = {}, {}
    in_parallel(paths, function(path)
        declared[path] = try(path)
    end)
    for _, path in ipairs(paths) do
        for number, case in ipairs(declared[path] or {}) do
            local title = ("%s: %s"):format(path, case.name)
            local wanted = title:find(options.filter or "", 1, true)
            for _ = 1, wanted and (options["repeat"] or 1) or 0 do
                local item = { path = path, case = case, title = title, order = #chosen }
                chosen[#chosen + 1], item.progress = item, (number - 1) / #declared[path]
            end
        end
    end
    -- The cases of a file tend to be alike, all heavy or all idle, so they are spread over the run.
    if options.jobs ~= 1 and not options.list then
        table.sort(chosen, function(a, b)
            return a.progress < b.progress or a.progress == b.progress and a.order < b.order
        end)
    end
    return chosen
end

local function interrupt(signal)
    interrupted_by = signal
    for trial in pairs(running) do
        trial:fail "interrupted"
    end
end

---@async
return function(words)
    options = arguments.parse(words, KINDS, LETTERS)
    local paths, root = test_files(), system.absolute "."
    local extra = extra_config(options, root)
    local scratch = system.absolute(
        system.make_unique_folder((os.getenv "TMPDIR" or "/tmp") .. "/skyharbor-test-"))
    base_plan = {
        root = root,
        scratch = scratch,
        extra = files.write(scratch .. "/extra", extra),
        timeout = options.timeout or DEFAULT_TIMEOUT,
    }
    process.trap_signals(interrupt)

    local chosen = chosen_cases(paths)
    in_parallel(chosen, function(item)
        if options.list then
            io.write(item.title, "\n")
        else
            try(item.path, item.case)
        end
    end)
    if not (options.keep and tally.failed > 0) then
        system.remove_tree(scratch)
    end

    local none_found = #chosen + tally.failed + tally.skipped == 0
    if none_found then
        io.write "no test cases were found\n"
    end
    if not options.list then
        io.write(("%d passed, %d failed, %d skipped\n"):format(
            tally.passed, tally.failed, tally.skipped))
    end
    return interrupted_by and 128 + interrupted_by or (none_found or tally.failed > 0) and 1 or 0
end
