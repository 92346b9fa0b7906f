# SPDX-License-Identifier: MIT
# Threads, fibers, signals, fork, and a stack overflow, which Ruby detects by SIGSEGV.
require "digest/md5"
require "json"
require "timeout"

puts Array.new(4) { |n| Thread.new { Digest::MD5.hexdigest(JSON.generate((1..20_000).map { |i| { i => "x" * (i % 99 + n) } })) } }.map(&:value)
puts Array.new(200) { |n| Fiber.new { Fiber.yield("y" * (n * 50)) } }.sum { |fiber| fiber.resume.size }
signals = Queue.new
trap("USR1") { signals << :signaled }
Process.kill("USR1", Process.pid)
puts signals.pop
puts Process.wait2(fork { exit 3 })[1].exitstatus
puts `echo spawned`
begin
  Timeout.timeout(0.05) { sleep }
rescue Timeout::Error
  puts "timed out"
end
begin
  nested = []
  200_000.times { nested = [nested] }
  nested.hash
rescue SystemStackError
  puts "stack overflow"
end
GC.start
puts "done"
