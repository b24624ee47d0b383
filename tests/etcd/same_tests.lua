-- Runs the tests of everything that stands on the directory again, unchanged, with etcd as the
-- store. Each mesh gets a prefix of its own.
local etcd = require "etcd"
local test = require "skynet.test"

local FOLDERS = "tests/harbor tests/datacenter tests/group"

test.case("the directory's tests pass on etcd", { timeout = 900 }, function()
    local cluster = etcd.start(1)
    local command = {
        cwd = test.root, test.executable, "test", "--jobs", 2, "--config",
        ("if test_mesh then directory = %q .. test_mesh end"):format(cluster.url .. "/"),
    }
    for folder in (os.getenv "TESTS_ON_ETCD" or FOLDERS):gmatch "%S+" do
        table.insert(command, folder)
    end
    local output, status = test.execute(command)
    test.eq(status, 0, "the exit status")
    test.ok(cluster:count "/mesh/" > 0, "they used etcd")
    test.note(output:match "[^\n]*passed[^\n]*")
end)
