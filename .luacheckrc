std = "lua54"
max_line_length = 100
self = false
read_globals = { "SERVICE_NAME", "SERVICE_PATH" }
exclude_files = { "build" }

-- Stubs name their arguments and use none.
files["types"] = { unused_args = false }
-- Tests hold programs and expected output in strings.
files["tests"] = { max_line_length = 120 }
