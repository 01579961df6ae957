# The disks and file systems that containers have.

# Reads that are under way on a slow disk land in their own buffer, and in no other block.
case_aio() {
  use_disk "$slow_disk"
  container_load make-file data 4
  control_finishes 200 container_async_read data
  finishes 64 "${auto[@]}" container_async_read data
  wrote_at_least 64
}

# mount_overlay FOLDER: mounts /disk/merged, of /disk/lower and an upper layer in the folder.
mount_overlay() {
  mkdir -p lower merged "$1"/{upper,work}
  mount -t overlay -o "lowerdir=lower,upperdir=$1/upper,workdir=$1/work" overlay merged
}

# A container's own file system will do to page to.
case_overlay() {
  mount_overlay /disk
  control_is_killed 100 container_load sweep 150 2
  finishes 100 tenure run --memory auto --directory /disk/merged -- container_load sweep 150 2
  wrote_at_least 50
}

# Paging to an overlay on tmpfs would free nothing, so the command does not start.
case_overlay_on_tmpfs() {
  mkdir layers
  mount -t tmpfs tmpfs layers
  mount_overlay /disk/layers
  box 100 tenure run --memory auto --directory /disk/merged -- touch started
  exited_with 2
  said 'tmpfs|RAM'
  [ ! -e started ] || fail "the command started"
}

# An overlay accepts O_DIRECT for a file of its squashfs layer, and then fails the reads.
case_squashfs() {
  local access
  mkdir image lower
  container_load make-file image/table 150
  mksquashfs image "$slow_disk" -comp lz4 -noappend -quiet -no-progress
  mount -t squashfs -o ro "$slow_disk" lower
  mount_overlay /disk
  if dd if=merged/table of=/dev/null iflag=direct bs=4096 count=1 2>/dev/null; then
    fail "this kernel's squashfs has direct I/O, so the case shows nothing"
  fi

  for access in read-only writable; do
    control_finishes 100 container_load read-in-loop merged/table $access 2
    finishes 100 "${auto[@]}" container_load read-in-loop merged/table $access 2
  done
  control_is_killed 100 container_load change-file merged/table
  finishes 100 "${auto[@]}" container_load change-file merged/table
  wrote_at_least 50
}
