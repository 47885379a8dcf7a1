# Boots Linux in Bochs as a Sapphire Rapids, for the instruction sets that qemu lacks.

source "$(dirname "${BASH_SOURCE[0]}")/platforms.sh"
guest=$build/guest

unpack_linux() {
  own_apt "$1" deb trixie-backports
  cd "$1"
  local lists=(apt/lists/*Packages*) package
  package=$(/usr/lib/apt/apt-helper cat-file "${lists[@]}" | grep -oP '^Package: \Klinux-(image|binary)-[0-9][^-]*-cloud-amd64$' | sort -V | tail -1 | sed 's/-image-/-binary-/')
  "${apt[@]}" download "$package"
  dpkg --fsys-tarfile linux-*.deb | tar -xO --wildcards '*/vmlinuz*' >linux
  rm -r apt linux-*.deb
}

make_disc() {
  cd "$guest/disc"
  cp "$tools/linux/linux" .
  (cd ../root && find . | cpio --quiet -o -H newc) >initrd
  cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 .
  # Bochs misses it when Linux patches its retpolines away, so those stay.
  # Linux and Bochs disagree about these features. Linux offers AMX only along with XFD (324), which Bochs lacks. When told to
  # assume that, it still does not save a thread's tiles, so only one thread may use them.
  local features="no5lvl clearcpuid=pku,fsrm,aperfmperf${WITHOUT_AMX:+,amx_tile,amx_int8} setcpuid=324"
  echo "default linux initrd=initrd console=ttyS0,115200 quiet panic=-1 reboot=t spectre_v2=retpoline $features" >isolinux.cfg
  genisoimage -quiet -o ../disc.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table .
}

boot() {
  cd "$guest"
  local usr=$tools/bochs/usr
  local libraries=$usr/lib/x86_64-linux-gnu
  cat >bochsrc <<END
cpu: model=sapphire_rapids, ips=200000000, reset_on_triple_fault=0
memory: guest=1024, host=1024
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
romimage: file=$usr/share/bochs/BIOS-bochs-latest
vgaromimage: file=$usr/share/vgabios/vgabios.bin
com1: enabled=1, mode=file, dev=output
display_library: term
sound: driver=dummy
speaker: enabled=0
panic: action=fatal
END
  : >output
  TERM=dumb LTDL_LIBRARY_PATH=$libraries/bochs/plugins "$libraries/ld-linux-x86-64.so.2" \
    --library-path "$libraries:$libraries/pulseaudio" "$usr/bin/bochs-bin" -q -f bochsrc </dev/null >bochs.log 2>&1 &
  trap "kill -KILL $! 2>/dev/null || true" EXIT
  tail -f --pid=$! output
  grep -q "All passed." output || fail "the guest did not pass. Bochs's own messages are in $guest/bochs.log."
}

# The guest has ortolan_tests and these files in its root, and runs the commands on standard input. All must succeed.
run_in_bochs() (
  install_packages busybox-static cpio genisoimage isolinux syslinux-common
  # Only Bochs 3 has AMX and AVX-VNNI, and 3.1 cannot boot Linux. Debian 13's 3.0 runs here on its own C library.
  provide bochs from_debian trixie bochs bochs-term bochsbios vgabios
  provide linux unpack_linux
  rm -rf "$guest/root"
  mkdir -p "$guest"/root/{proc,tmp} "$guest/disc"
  cp -r /bin/busybox "$build/ortolan_tests" "$@" "$guest/root"
  ldd "$build/ortolan_tests" | grep -o '/[^ ]*' | xargs cp -L --parents -t "$guest/root"
  cat >"$guest/root/tests"
  cat >"$guest/root/init" <<END
#!/busybox sh
/busybox mount -t proc proc /proc
ORTOLAN_TEST_BEST_TARGET=1 GTEST_COLOR=no /busybox sh -e /tests && echo "All passed."
/busybox sleep 1
/busybox poweroff -f
END
  chmod +x "$guest/root/init"
  make_disc
  boot
)
