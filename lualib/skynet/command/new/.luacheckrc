std = "lua54"
read_globals = { "SERVICE_NAME", "SERVICE_PATH" }
exclude_files = { ".api" }
