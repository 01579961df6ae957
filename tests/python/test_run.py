"""`tenure run` as a command: what it passes on, what it says, and what it cannot serve."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import SCRIPTS, run, tenure_run

COMMAND = Path(shutil.which("tenure")).resolve()
LOADER = re.search(r"/\S*ld-linux\S*", Path("/proc/self/maps").read_text())[0]
IS_SERVED = [sys.executable, SCRIPTS / "served.py"]


def compiled(folder, name, source, *flags):
    subprocess.run(
        ["cc", "-xc", "-", "-o", folder / name, *flags], input=source.encode(), check=True
    )
    return folder / name


def test_the_command_takes_over_the_process_with_its_exit_code_and_signals():
    with subprocess.Popen(
        ["tenure", "run", "sh", "-c", "echo $$; exec cat"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        assert int(process.stdout.readline()) == process.pid
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert tenure_run("sh", "-c", "exit 37", check=False).returncode == 37


def test_signal_handling_and_descriptors_are_as_without_it():
    look = ["sh", "-c", "exec grep -E '^Sig(Blk|Ign|Cgt)' /proc/self/status"]
    for command in (look, ["ls", "/proc/self/fd"]):
        assert tenure_run(*command).stdout == subprocess.check_output(command, text=True)


@pytest.mark.parametrize("options", [[], ["--"], ["--keep-warm", "3s"], ["--keep-warm=inf", "--"]])
def test_the_commands_arguments_arrive_unchanged(options):
    arguments = ["--quiet", "--", "plan", "-h", "", "a b", "[1,2]", "$HOME", "--version", "\u00e9"]
    done = tenure_run(*options, "printf", "%s\n", *arguments)
    assert done.stdout.split("\n")[:-1] == arguments
    assert done.stderr.startswith("tenure: served ")


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ([], 2, "there is no command"),
        (["--quiet", "--"], 2, "there is no command"),
        (["--keep-warm", "soon", "true"], 2, "'soon' is not a time"),
        (["--keep-warm"], 2, "--keep-warm"),
        (["--loud", "true"], 2, "--loud"),
        (["echo hello"], 127, "cannot run 'echo hello': No such file"),
        ([__file__], 126, f"Permission denied; write `tenure run -- python {__file__}`"),
    ],
)
def test_a_mistake_is_named(arguments, code, cause):
    done = tenure_run(*arguments, check=False)
    assert (done.returncode, done.stdout) == (code, "")
    assert cause in done.stderr


def test_other_preloads_stay_behind_ours_and_nesting_adds_nothing():
    done = tenure_run("tenure", "run", "printenv", "LD_PRELOAD", LD_PRELOAD="libm.so.6 libdl.so.2")
    assert re.fullmatch(r"[^:]*libtenure_preload.so:libm.so.6:libdl.so.2\n", done.stdout)
    assert len(done.stderr.splitlines()) == 1


def test_the_library_exports_no_cpp_names_and_needs_only_the_c_library():
    library = tenure_run("printenv", "LD_PRELOAD").stdout.strip()
    listing = subprocess.check_output(["readelf", "-W", "-d", "--dyn-syms", library], text=True)
    assert " malloc\n" in listing
    assert not re.search(r" (__cxa_throw|_Unwind)|libstdc\+\+|libgcc", listing)
    pytorchs = {"_ZN3c109alloc_cpuEm", "_ZN3c108free_cpuEPv"}
    expected = pytorchs if os.uname().machine == "aarch64" else set()
    assert set(re.findall(r" (_Z.*)", listing)) == expected
    own = set(re.findall(r" (tenure_.*)", listing)) - {"tenure_detail_offer_blocks"}
    assert own == {"tenure_detail_process_stats"}


def test_the_variables_alone_do_what_the_command_does():
    library = tenure_run("printenv", "LD_PRELOAD").stdout.strip()
    script = f'export LD_PRELOAD="{library}" TENURE_SUMMARY_PID=$$; exec "$@"'
    done = subprocess.run(["sh", "-c", script, "sh", *IS_SERVED], capture_output=True, text=True)
    assert done.stdout == "True\n"
    assert done.stderr.startswith("tenure: served ")


def test_an_installation_may_have_a_blank_in_its_path_and_must_be_whole(tmp_path):
    library = Path(tenure_run("printenv", "LD_PRELOAD").stdout.strip())
    command = tmp_path / "my tools" / "bin" / "tenure"
    command.parent.mkdir(parents=True)
    shutil.copy(COMMAND, command)
    done = subprocess.run([command, "run", "true"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "install Tenure again" in done.stderr

    shutil.copytree(
        library.parent, command.parent / os.path.relpath(library.parent, COMMAND.parent)
    )
    assert subprocess.check_output([command, "run", "--", "env", *IS_SERVED]) == b"True\n"


@pytest.mark.parametrize(("time", "is_kept"), [("0", False), ("1h", True), ("inf", True)])
def test_keep_warm_decides_what_a_free_gives_back(time, is_kept):
    code = (
        "rss = lambda: int(open('/proc/self/statm').read().split()[1]) * 4096\n"
        "before = rss(); b'x' * (50 << 20); print(rss() - before > 40 << 20)"
    )
    assert tenure_run("--keep-warm", time, sys.executable, "-c", code).stdout == f"{is_kept}\n"


def test_a_bad_variable_is_named_and_the_program_runs():
    done = tenure_run("--quiet", *IS_SERVED, TENURE_KEEP_WARM="soon")
    assert done.stdout == "True\n"
    assert "TENURE_KEEP_WARM is ignored: 'soon' is not a time" in done.stderr
    done = tenure_run("--quiet", *IS_SERVED, TENURE_DEBUG="yes")
    assert done.stdout == "False\n"
    assert "not served: TENURE_DEBUG" in done.stderr


def test_a_static_command_or_interpreter_runs_with_a_note(tmp_path):
    static = compiled(tmp_path, "static", "int main() { return 3; }", "-static")
    script = tmp_path / "script"
    script.write_text(f"#! {static} -x\n")
    script.chmod(0o755)
    for command in ("static", script):
        done = tenure_run(command, check=False, PATH=f"{tmp_path}:{os.environ['PATH']}")
        assert done.returncode == 3
        assert "is not served, because it is linked statically" in done.stderr


def test_a_setuid_command_gets_a_note_exactly_if_the_loader_ignores_us(tmp_path):
    source = "#include <sys/auxv.h>\nint main() { return getauxval(AT_SECURE); }"
    program = compiled(tmp_path, "privileged", source)
    if os.getuid() == 0:
        os.chown(program, 65534, 65534)
    program.chmod(0o4755)
    done = tenure_run(program, check=False)
    assert ("is not served, because it is setuid" in done.stderr) == (done.returncode == 1)


def test_a_command_for_another_c_library_is_not_given_ours(tmp_path):
    (tmp_path / "ld-musl.so").symlink_to(LOADER)
    source = '#include <stdlib.h>\nint main() { return getenv("LD_PRELOAD") != 0; }'
    program = compiled(tmp_path, "foreign", source, f"-Wl,--dynamic-linker={tmp_path}/ld-musl.so")
    assert "another C library" in tenure_run(program).stderr


@pytest.mark.parametrize("options", [[], ["--memory", "1GiB"]])
def test_a_child_that_is_built_for_musl_starts(tmp_path, options):
    (tmp_path / "child.c").write_text('int puts(const char *); int main() { puts("started"); }')
    run("musl-gcc", tmp_path / "child.c", "-o", tmp_path / "child")
    assert b"ld-musl" in (tmp_path / "child").read_bytes()
    done = tenure_run("--quiet", *options, "sh", "-c", f"{tmp_path}/child && echo ended")
    assert (done.stdout, done.stderr) == ("started\nended\n", "")


def test_a_program_finds_the_kernels_values_after_its_environment(tmp_path):
    source = """#include <sys/auxv.h>
        int main(int count, char **words, char **environment) {
            while (*environment++) {}
            unsigned long *pair = (unsigned long *)environment;
            while (pair[0] != AT_PAGESZ && pair[0] != AT_NULL) pair += 2;
            return pair[1] != getauxval(AT_PAGESZ);
        }"""
    assert tenure_run(compiled(tmp_path, "walker", source), check=False).returncode == 0


def test_a_program_can_read_and_replace_stdin(tmp_path):
    source = """#include <stdio.h>
        int main() { stdin = fmemopen("7", 1, "r"); int n = 0; scanf("%d", &n); return n; }"""
    for flags in (["-no-pie"], ["-fPIC", "-pie"]):
        assert tenure_run(compiled(tmp_path, "reader", source, *flags), check=False).returncode == 7


PRIVATE_CALLS = """#include <assert.h>
    #include <dlfcn.h>
    #include <stdlib.h>
    #include <string.h>
    __attribute__((weak)) void FREE(void *, size_t, int);
    int main() {
        void *(*resize)(void *, size_t, int) = dlsym(RTLD_DEFAULT, RESIZE);
        size_t (*measure)(void *, int) = dlsym(RTLD_DEFAULT, MEASURE);
        for (size_t bytes = 100; bytes < 1 << 24; bytes *= 3) {
            char *block = memset(malloc(bytes), 7, bytes);
            assert(measure(block, 0) >= bytes);
            block = resize(block, 2 * bytes, 0);
            assert(block[bytes - 1] == 7);
            FREE(block, 2 * bytes, 0);
        }
    }"""


@pytest.mark.parametrize("binding", ["-Wl,-z,now", "-Wl,-z,lazy"])
@pytest.mark.parametrize(
    ("library", "free", "resize", "measure"),
    [
        ("libjemalloc.so.2", "sdallocx", "rallocx", "sallocx"),
        ("libtcmalloc_minimal.so.4", "tc_free_sized", "tc_realloc", "tc_malloc_size"),
        ("libmimalloc.so.2", "mi_free", "mi_realloc", "mi_usable_size"),
        ("", "__libc_free", "__libc_realloc", "malloc_usable_size"),
    ],
)
def test_the_next_mallocs_own_calls_take_any_block(
    tmp_path, binding, library, free, resize, measure
):
    names = [f"-DFREE={free}", f'-DRESIZE="{resize}"', f'-DMEASURE="{measure}"']
    program = compiled(tmp_path, "calls", PRIVATE_CALLS, "-D_GNU_SOURCE", binding, *names)
    assert re.search(r"served \d+ large requests", tenure_run(program, LD_PRELOAD=library).stderr)


def test_those_calls_are_not_found_where_their_allocator_is_absent():
    look = "import ctypes; print(hasattr(ctypes.CDLL(None), 'sdallocx'))"
    assert tenure_run(sys.executable, "-c", look).stdout == "False\n"


def test_a_cap_beside_the_library_that_keeps_none_gets_one_note():
    library = tenure_run("--quiet", "printenv", "LD_PRELOAD").stdout.strip()
    done = run("bash", "-c", "/bin/true; /bin/true", LD_PRELOAD=library, TENURE_MEMORY="2GiB")
    assert done.stderr.count("TENURE_MEMORY is ignored") == 1
    assert "libtenure_capped.so" in done.stderr


def test_a_program_that_wraps_only_some_of_malloc_is_left_alone(tmp_path):
    source = """#include <stdlib.h>
        void *__libc_malloc(size_t), __libc_free(void *);
        void *malloc(size_t bytes) { return __libc_malloc(bytes); }
        void free(void *block) { __libc_free(block); }
        int main() { free(aligned_alloc(64, 1 << 20)); }"""
    done = tenure_run(compiled(tmp_path, "wrapper", source, "-fno-builtin"))
    assert "served nothing, because the program has a malloc of its own" in done.stderr


def test_a_programs_own_malloc_is_not_called_before_its_constructor(tmp_path):
    source = """#include <dlfcn.h>
        #include <stddef.h>
        static void *(*next)(size_t);
        __attribute__((constructor)) void find() { next = dlsym(RTLD_NEXT, "malloc"); }
        void *malloc(size_t bytes) { return next(bytes); }
        int main() { return malloc(1 << 20) == NULL; }"""
    done = tenure_run(compiled(tmp_path, "wrapper", source, "-fno-builtin", "-D_GNU_SOURCE"))
    assert "served 1 large request" in done.stderr


def test_another_preload_may_wrap_a_single_function(tmp_path):
    source = """#include <dlfcn.h>
        #include <stddef.h>
        void *realloc(void *block, size_t bytes) {
            return ((void *(*)(void *, size_t))dlsym(RTLD_NEXT, "realloc"))(block, bytes);
        }"""
    wrapper = compiled(tmp_path, "wrapper.so", source, "-shared", "-fPIC", "-D_GNU_SOURCE")
    assert tenure_run(*IS_SERVED, LD_PRELOAD=wrapper).stdout == "True\n"


def test_large_static_thread_storage_does_not_keep_memory_from_going_back(tmp_path):
    source = """#include <stdlib.h>
        #include <sys/mman.h>
        #include <string.h>
        #include <unistd.h>
        __thread char storage[3 << 20];
        int main() {
            char *block = memset(valloc(40 << 20), 1, 40 << 20), *middle = block + (20 << 20);
            unsigned char is_resident = 1;
            for (free(block); is_resident & 1; usleep(10000)) mincore(middle, 1, &is_resident);
        }"""
    tenure_run("timeout", "30", compiled(tmp_path, "storage", source, "-fno-builtin"))


def test_the_loader_as_the_command_gets_no_note():
    done = tenure_run("--quiet", LOADER, Path(sys.executable).resolve(), SCRIPTS / "served.py")
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_a_program_with_thread_sanitizer_runs_as_it_does_without(tmp_path):
    program = compiled(tmp_path, "empty", "int main() { return 0; }", "-fsanitize=thread")
    # Its runtime now and then dislikes the random addresses that it gets, with or without us.
    assert any("malloc of its own" in tenure_run(program, check=False).stderr for _ in range(200))


def test_address_sanitizer_still_runs_and_sees_large_blocks(tmp_path):
    source = "#include <stdlib.h>\nint main() { return ((char *)malloc(1 << 20))[1 << 20]; }"
    done = tenure_run(compiled(tmp_path, "overrun", source, "-fsanitize=address"), check=False)
    assert "heap-buffer-overflow" in done.stderr


def test_guard_mode_guards_large_blocks_from_malloc(tmp_path):
    source = "#include <stdlib.h>\nint main() { return ((char *)malloc(1 << 20))[1 << 20]; }"
    program = compiled(tmp_path, "overrun", source)
    done = tenure_run("prlimit", "--core=0", program, check=False, TENURE_DEBUG="GUARD")
    assert done.returncode == -signal.SIGSEGV
    assert "out of bounds: an access at byte 1048576 " in done.stderr
