# Boots Linux in Bochs as a Sapphire Rapids, for the instruction sets that qemu lacks.

source "$(dirname "${BASH_SOURCE[0]}")/platforms.sh"
guest=$build/guest

# Only Bochs 3 has AMX and AVX-VNNI. Debian 13's runs here on its own C library.
unpack_bochs() {
  own_apt "$1" deb trixie
  mkdir -p "$1/apt/archives/partial"
  "${apt[@]}" install -y --download-only --no-install-recommends bochs bochs-term bochsbios vgabios >/dev/null
  for package in "$1"/apt/archives/*.deb; do dpkg -x "$package" "$1"; done
  rm -r "$1/apt"
}

make_disc() {
  cd "$guest/disc"
  if [ ! -e linux ]; then
    apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$(apt-cache depends linux-image-cloud-amd64 | grep -om1 'linux-image-[0-9].*')"
    dpkg --fsys-tarfile linux-image-*.deb | tar -xO --wildcards '*/vmlinuz*' >linux
    rm linux-image-*.deb
  fi
  (cd ../root && find . | cpio --quiet -o -H newc) >initrd
  cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 .
  # Linux and Bochs disagree about these features. With the compact forms of XSAVE, Linux would do without AVX.
  local without="no5lvl noxsaves clearcpuid=xsavec,pku,fsrm,aperfmperf"
  echo "default linux initrd=initrd console=ttyS0,115200 quiet mitigations=off $without" >isolinux.cfg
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
  tail -f --pid=$! output
  grep -q "All passed." output || fail "the guest did not pass. Bochs's own messages are in $guest/bochs.log."
}

# The guest has ortolan_tests and these files in its root, and runs the commands on standard input. All must succeed.
run_in_bochs() (
  install_packages busybox-static cpio genisoimage isolinux syslinux-common
  provide bochs unpack_bochs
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
