/* The command line: a config to run, or the name of a command in lualib/skynet/command/. */
#include "node/base/clock.h"
#include "node/builtin.h"
#include "node/config/config.h"
#include "node/config/settings.h"
#include "node/config/spelling.h"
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

/* The name of the command that `word` is, or is at most `slips` slips from. The caller frees it. */
static char *find_command(const char *word, size_t slips)
{
    for (const struct builtin_file *file = builtin_files; file->path; file++) {
        if (strncmp(file->path, COMMAND_FOLDER, strlen(COMMAND_FOLDER)) != 0)
            continue;
        const char *rest = file->path + strlen(COMMAND_FOLDER);
        char *name = must_copy(rest, strcspn(rest, "./"));
        if (slips ? spelling_distance(word, name) <= slips : strcmp(word, name) == 0)
            return name;
        free(name);
    }
    return NULL;
}

/* service/toolkit/command.lua answers the requests for help too. */
static bool is_command(const char *word)
{
    char *name = find_command(word, 0);
    bool is_known = name != NULL;
    free(name);
    return is_known || !*word || !strcmp(word, "help") || !strcmp(word, "--help") ||
           !strcmp(word, "-h");
}

/* Ends the process for a first word that can be no config. */
static void check_config_word(const char *word)
{
    if (word[0] == '-') {
        fprintf(stderr, "skyharbor: there is no option %s; see skyharbor --help\n", word);
        exit(EXIT_USAGE);
    }
    if (strpbrk(word, "./") || access(word, F_OK) == 0)
        return;
    char *meant = find_command(word, 1);
    fprintf(stderr, "skyharbor: there is no command or config file %s; %s%s%s\n", word,
            meant ? "did you mean " : "see skyharbor --help", meant ? meant : "", meant ? "?" : "");
    int status = meant ? EXIT_USAGE : EXIT_FAILURE;
    free(meant);
    exit(status);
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
    char **arguments = count > 1 ? words + 1 : (char *[]){"", NULL};
    const char *first = arguments[0];
    if (strcmp(first, "--version") == 0) {
        puts("skyharbor " SKYHARBOR_VERSION " (" LUA_RELEASE ")");
        return EXIT_SUCCESS;
    }
    bool command = is_command(first);
    if (!command)
        check_config_word(first);

    open_standard_streams();
    clock_init();
    signal(SIGPIPE, SIG_IGN);
    struct error err = {"libsodium cannot start"};
    if (sodium_init() >= 0) {
        if (command)
            configure_command(arguments);
        else
            load_config(first, (const char *const *)arguments + 1);
        if (daemon_start(&err) == 0)
            node_run();
    }
    fprintf(stderr, "skyharbor: %s\n", err.text);
    return EXIT_FAILURE;
}
