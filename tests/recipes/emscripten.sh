# The settings of a program. Linking and `--post-link` must be given the same ones.
emscripten_settings() {
    echo -O1 -Wno-experimental -sASSERTIONS -sDEFAULT_TO_CXX=0 -sENVIRONMENT=node,worker -sEXIT_RUNTIME -sSTACK_SIZE=1MB -sINITIAL_MEMORY=32MB
    case $1 in
    lua-threads) echo -pthread -sPTHREAD_POOL_SIZE=4 ;;
    lua-64) echo -sMEMORY64 ;;
    esac
}
