/* The command line: a config to run, or the name of a command in lualib/skynet/command/. */
#include "node/base/clock.h"
#include "node/builtin.h"
#include "node/config/config.h"
#include "node/config/settings.h"
#include "node/daemon.h"
#include "node/node.h"
#include "node/version.h"

#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define COMMAND_FOLDER "lualib/skynet/command/"
#define EXIT_USAGE 2

/* A command's file opens with its help, as lines of "--- TEXT". The first is its summary. */
static void print_command_help(FILE *out, const struct builtin_file *file, bool whole)
{
    for (const char *line = file->bytes; strncmp(line, "---", 3) == 0;) {
        line += line[3] == ' ' ? 4 : 3;
        size_t size = strcspn(line, "\n");
        fprintf(out, "%.*s\n", (int)size, line);
        if (!whole || !line[size])
            return;
        line += size + 1;
    }
}

static void print_help(FILE *out)
{
    fputs("Usage: skyharbor CONFIG [key=value...]   Run a node.\n"
          "       skyharbor COMMAND [ARGUMENT...]\n"
          "       skyharbor [COMMAND] --help\n"
          "       skyharbor --version\n\nCommands:\n",
          out);
    for (const struct builtin_file *file = builtin_files; file->path; file++) {
        if (strncmp(file->path, COMMAND_FOLDER, strlen(COMMAND_FOLDER)) != 0)
            continue;
        const char *name = file->path + strlen(COMMAND_FOLDER);
        if (!strchr(name, '/')) {
            fprintf(out, "  %-10.*s", (int)strcspn(name, "."), name);
            print_command_help(out, file, false);
        }
    }
}

static bool asks_for_help(const char *word)
{
    return word && (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0);
}

static const struct builtin_file *find_command(const char *name)
{
    char *path = must_format(COMMAND_FOLDER "%s.lua", name);
    const struct builtin_file *file = strchr(name, '/') ? NULL : builtin_find_file(path);
    free(path);
    return file;
}

static void print_problem(struct settings_reporter *reporter, bool is_error, const char *text)
{
    fprintf(stderr, "skyharbor: %s%s\n", is_error ? "" : "warning: ", text);
}

static void load_config(const char *path, const char *const *overrides)
{
    struct settings settings = {0};
    struct settings_reporter reporter = {print_problem};
    int result = settings_read(&settings, path, overrides, &reporter);
    config_install(&settings);
    if (result < 0)
        exit(EXIT_FAILURE);
}

/* service/toolkit/command.lua finds the words as command_word1 and so on. */
static void configure_command(char **words)
{
    static const char *const quiet_node[] = {"start=toolkit/command",
                                             "luaservice=/dev/null/?.lua",
                                             "lua_path=/dev/null/?.lua",
                                             "logger_level=error",
                                             "thread=2",
                                             NULL};
    load_config(NULL, quiet_node);
    for (int i = 0; words[i]; i++) {
        char name[32];
        snprintf(name, sizeof name, "command_word%d", i + 1);
        config_default(name, words[i]);
    }
}

/* Or the first file or socket would become stdout, and get the log. */
static void open_standard_streams(void)
{
    int null;
    while ((null = open("/dev/null", O_RDWR)) >= 0 && null <= STDERR_FILENO)
        continue;
    if (null >= 0)
        close(null);
}

int main(int count, char **words)
{
    if (count < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    const char *first = words[1];
    const struct builtin_file *command = find_command(first);
    if (asks_for_help(first)) {
        print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (command && asks_for_help(words[2])) {
        print_command_help(stdout, command, true);
        return EXIT_SUCCESS;
    }
    if (strcmp(first, "--version") == 0) {
        puts("skyharbor " SKYHARBOR_VERSION " (" LUA_RELEASE ")");
        return EXIT_SUCCESS;
    }
    if (first[0] == '-') {
        fprintf(stderr, "skyharbor: there is no option %s; see skyharbor --help\n", first);
        return EXIT_USAGE;
    }

    open_standard_streams();
    clock_init();
    signal(SIGPIPE, SIG_IGN);
    struct error err = {"libsodium cannot start"};
    if (sodium_init() >= 0) {
        if (command)
            configure_command(words + 1);
        else
            load_config(first, (const char *const *)words + 2);
        if (daemon_start(&err) == 0)
            node_run();
    }
    fprintf(stderr, "skyharbor: %s\n", err.text);
    return EXIT_FAILURE;
}
