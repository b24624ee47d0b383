#!/usr/bin/env bash
# Prints the C source of the tables in node/builtin.h, from the files given as arguments.
set -euo pipefail

sources=()
files=()
for path in "$@"; do
    case $path in
    *.c) sources+=("$path") ;;
    *) files+=("$path") ;;
    esac
done
mapfile -t files < <(printf '%s\n' "${files[@]}" | LC_ALL=C sort)

# The first group of an extended regular expression, for each line of C that it starts.
defined() { sed -nE "s/^$1.*/\\1/p" "${sources[@]}" | LC_ALL=C sort; }

mapfile -t libraries < <(defined 'int luaopen_(\w+)\(lua_State \*L\)$')
mapfile -t modules < <(defined 'const struct module (\w+_module) =')
mapfile -t key_tables < <(defined 'const struct config_key (\w+_config_keys)\[\] =')

printf '#include "%s"\n' node/builtin.h node/config/config.h node/service/service.h
for i in "${!files[@]}"; do
    printf '__asm__(".pushsection .rodata; file_%d: .incbin \\"%s\\"; end_%d: .byte 0; .popsection");\n' \
        "$i" "${files[i]}" "$i"
    printf 'extern const char file_%d[], end_%d[];\n' "$i" "$i"
done
for name in "${libraries[@]}"; do echo "int luaopen_$name(lua_State *L);"; done
for name in "${modules[@]}"; do echo "extern const struct module $name;"; done
for name in "${key_tables[@]}"; do echo "extern const struct config_key ${name}[];"; done

echo 'const struct builtin_file builtin_files[] = {'
for i in "${!files[@]}"; do echo "{\"${files[i]}\", file_$i, end_$i},"; done
echo '{0}};'
echo "const size_t builtin_file_count = ${#files[@]};"
echo 'const struct builtin_library builtin_libraries[] = {'
for name in "${libraries[@]}"; do echo "{\"$name\", luaopen_$name},"; done
echo '{0}};'
echo 'const struct module *const builtin_modules[] = {'
for name in "${modules[@]}"; do echo "&$name,"; done
echo '0};'
echo 'const struct config_key *const builtin_config_keys[] = {'
for name in "${key_tables[@]}"; do echo "$name,"; done
echo '0};'
