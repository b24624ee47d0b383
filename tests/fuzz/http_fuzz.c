#include "tests/fuzz/lua_property.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return check_property("tests/fuzz/http_property.lua", data, size);
}
