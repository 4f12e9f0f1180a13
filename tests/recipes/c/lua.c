// Runs the Lua program in the first argument. With threads, four states run it at once.
#include <stdio.h>
#include <string.h>

#include "lauxlib.h"
#include "lualib.h"

static void *run(void *program) {
    lua_State *state = luaL_newstate();
    luaL_openlibs(state);
    (void)luaL_dostring(state, program);
    char *result = strdup(luaL_tolstring(state, -1, NULL));
    lua_close(state);
    return result;
}

#ifdef __EMSCRIPTEN_PTHREADS__
#include <pthread.h>

int main(int count, char **arguments) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, run, arguments[count - 1]);
    for (int i = 0; i < 4; i++) {
        void *result;
        pthread_join(threads[i], &result);
        puts(result);
    }
}
#else
int main(int count, char **arguments) { puts(run(arguments[count - 1])); }
#endif
