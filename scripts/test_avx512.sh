#!/usr/bin/env bash
# Runs the ordinary build's AVX-512 and VNNI kernels on a Debian machine whose CPU lacks them. qemu lacks them too, so
# this boots Linux in Bochs. There it runs the tests of tests/compute, and the Python tests' models against AVX2.
# With Bochs 3 (Debian 13) it also runs the AVX-VNNI kernels.
set -euo pipefail
source "$(dirname "$0")/common.sh"
guest=$build/guest

fill_guest() {
  rm -rf "$guest/root"
  mkdir -p "$guest"/root/{proc,tmp} "$guest/disc"
  cp -r /bin/busybox "$build"/{cases,ortolan_tests,ortolan_compare_targets} "$guest/root"
  ldd "$build/ortolan_tests" | grep -o '/[^ ]*' | xargs cp -L --parents -t "$guest/root"
  # Bochs's vcvtps2ph, unlike a CPU's, rounds half of the smallest float16 up.
  local suites tests
  suites=$(grep -rl each_target "$root"/tests/compute | xargs sed -nE 's/^TEST(_P)?\((\w+),.*/*\2.*/p' | sort -u)
  tests="${suites//$'\n'/:}-Convert.NarrowsAsTheFormatDescribes"
  cat >"$guest/root/init" <<END
#!/busybox sh
/busybox mount -t proc proc /proc
export ORTOLAN_TEST_BEST_TARGET=1 GTEST_COLOR=no
/busybox grep -q avx512_vnni /proc/cpuinfo && /ortolan_tests --gtest_filter='$tests' || failed=1
if /busybox grep -q avx_vnni /proc/cpuinfo; then
  echo "AVX-VNNI:"
  ORTOLAN_MAX_TARGET=avx2 /ortolan_tests --gtest_filter='Int8.*:LowBit.*:Rotated.*:IntegerAttention.*:*dot_product' || failed=1
fi
/ortolan_compare_targets /cases/* || failed=1
[ "\$failed" ] || echo "All passed."
/busybox sleep 1
/busybox poweroff -f
END
  chmod +x "$guest/root/init"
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
  local cpu=tigerlake
  [[ $(bochs --help cpu 2>&1) != *sapphire_rapids* ]] || cpu=sapphire_rapids
  cat >bochsrc <<END
cpu: model=$cpu, ips=200000000, reset_on_triple_fault=0
memory: guest=1024, host=1024
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
vgaromimage: file=/usr/share/vgabios/vgabios.bin
com1: enabled=1, mode=file, dev=output
display_library: term
sound: driver=dummy
speaker: enabled=0
panic: action=fatal
END
  echo continue >debugger
  : >output
  TERM=dumb bochs -q -f bochsrc -rc debugger </dev/null >bochs.log 2>&1 &
  tail -f --pid=$! output
  grep -q "All passed." output || fail "the guest did not pass. Bochs's own messages are in $guest/bochs.log."
}

install_build_packages libgtest-dev bochs bochs-term bochsbios vgabios busybox-static cpio genisoimage isolinux \
  syslinux-common
record_cases
use_python_group test
build_targets ortolan_tests ortolan_compare_targets
step "Running in Bochs (a quarter of an hour)"
fill_guest
make_disc
boot
