// Runs each argument as SQL on a database in memory, and prints the rows or the error.
#include <stdio.h>

#include "sqlite3.h"

static int print_row(void *unused, int count, char **values, char **names) {
    for (int i = 0; i < count; i++) printf("%s=%s%c", names[i], values[i] ? values[i] : "NULL", i + 1 < count ? ' ' : '\n');
    return 0;
}

int main(int count, char **arguments) {
    sqlite3 *database;
    sqlite3_open(":memory:", &database);
    for (int i = 1; i < count; i++) {
        if (sqlite3_exec(database, arguments[i], print_row, NULL, NULL)) puts(sqlite3_errmsg(database));
    }
    return sqlite3_close(database);
}
