/* What the linker leaves out of the binary. */
SECTIONS {
  /DISCARD/ : {
    /* The tables for unwinding the stack, which are a tenth of the binary. A panic aborts, and the program takes no
       backtrace. The C library's start-up code refers to its own marks in them, so those stay. */
    *(EXCLUDE_FILE(*crtbeginT.o *crtend.o) .eh_frame) *(.gcc_except_table*)

    /* The C library's messages to the linker, which nothing reads afterwards. */
    *(.gnu.warning.*)

    /* The oldest kernel that the C library supports. It is a note to a dynamic loader, and a static binary has none. */
    *(.note.ABI-tag)
  }
} INSERT AFTER .text;
