;; SPDX-License-Identifier: MIT
;; The parts of ECL that depend on its collector. No line of the output may have a false value.
(defun show (name value) (format t "~a ~a~%" name value))

(defvar *bound*)

;; The lists are on ECL's own stacks, which its GC_push_other_roots scans.
(defun sum-deeply (depth)
  (if (zerop depth)
      (progn (ext:gc) 0)
      (let ((*bound* (make-list 20 :initial-element depth)))
        (+ (sum-deeply (1- depth)) (reduce #'+ *bound*)))))

(defun factorial (n) (reduce #'* (loop for i from 1 to n collect i)))

(show 'threads
      (mapcar #'mp:process-join
              (loop for i from 1 to 4
                    collect (let ((i i))
                              (mp:process-run-function
                               'worker
                               (lambda ()
                                 (loop repeat 5
                                       sum (+ (sum-deeply (* 100 i))
                                              (mod (factorial (* 900 i)) 1000003)))))))))

(let ((kept '()) (pointers '()) (finalized-count 0) (table (make-hash-table :weakness :key)))
  (dotimes (i 20000)
    (let ((object (vector i)))
      (push (ext:make-weak-pointer object) pointers)
      (setf (gethash object table) i)
      (ext:set-finalizer (vector i) (lambda (dead) (when (aref dead 0) (incf finalized-count))))
      (when (zerop (mod i 10)) (push object kept))))
  (dotimes (i 3) (ext:gc))
  (show 'kept (every (lambda (object) (eql (gethash object table) (aref object 0))) kept))
  (show 'dropped (<= 2000 (count-if #'ext:weak-pointer-value pointers) 4000))
  (show 'finalized (> finalized-count 15000)))

(ext:set-limit 'ext:heap-size (* 128 1024 1024))
(show 'heap-limit
      (handler-case (loop repeat 1000 collect (make-array 1000000) into arrays finally (return nil))
        (ext:storage-exhausted () t)))
